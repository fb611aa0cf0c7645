/* Checks of the values in the runner's settings, by Kubernetes' own rules where it has some. */
#pragma once

#include "base/json.h"
#include "policy/document.h"

typedef int TextCheck(const char *text, Error *error);

int check_kubernetes_namespace(const char *text, Error *error);
int check_kubernetes_name(const char *text, Error *error);
int check_kubernetes_label_key(const char *text, Error *error);
int check_kubernetes_label_value(const char *text, Error *error);
int check_kubernetes_resource(const char *text, Error *error);
int check_kubernetes_profile_path(const char *text, Error *error);
int check_kubernetes_pull_policy(const char *text, Error *error);

/* Printable ASCII without a space. */
int check_kubernetes_word(const char *text, Error *error);

/* https; or http, to a loopback address. */
int check_kubernetes_url(const char *text, Error *error);

/* These give the value as a Pod's manifest has it; or NULL, with the node at fault in *where. */
typedef json_t *NodeReader(const Node *node, const Node **where, Error *error);

json_t *read_kubernetes_names(const Node *node, const Node **where, Error *error);
json_t *read_kubernetes_selector(const Node *node, const Node **where, Error *error);
json_t *read_kubernetes_labels(const Node *node, const Node **where, Error *error);
json_t *read_kubernetes_tolerations(const Node *node, const Node **where, Error *error);
