/*
 * A prepared guest: a kernel, an initrd, and the saved state of a machine that has booted them.
 * The cache holds one for KVM and one for emulation, each a link to a directory that never changes.
 */
#pragma once

#include "base/cleanup.h"
#include "base/digest.h"
#include "base/error.h"
#include "isolation/microvm/machine.h"

#define PREPARED_MANIFEST "manifest.json"

#define ADVICE_WITHOUT_KVM "--emulate does without KVM, but is no security boundary"

#define PREPARER_PROGRAM "cordon-microvm"

enum { PREPARED_FORMAT = 1 };

/* The places of that program's arguments. Zero and "" stand for the defaults. */
typedef enum {
    PREPARER_EMULATES = 1,
    PREPARER_IS_COLD,
    PREPARER_IS_FORCED,
    PREPARER_MEMORY,
    PREPARER_CPUS,
    PREPARER_PATIENCE,
    PREPARER_KERNEL,
    PREPARER_QEMU,
    PREPARER_WORD_COUNT,
} PreparerWord;

/* What a saved state depends on. */
typedef struct {
    Digest cordon; /* the programs in the initrd, and the one that shaped the machine */
    Digest qemu;
    Digest processor;
    Digest host; /* its kernel, which under KVM decides what the guest's processor can do */
} Provenance;

typedef struct {
    char *directory;
    char *qemu;    /* its real path */
    char *release; /* of the kernel */
    char *origin;  /* identifies the package or file that the kernel came from */
    Machine machine;
    Provenance provenance;
} Prepared;

void prepared_done(Prepared *prepared);

/* The directory of all this in the caller's cache. The caller frees it. */
char *prepared_cache(Error *error);

/* Fails unless only the caller, or root, can change the directory. */
int prepared_require_own(const char *directory, Error *error);

/* The name of the link there. */
const char *prepared_link(bool is_emulated);

/* The real path of the QEMU that is named, or else of the system's. The caller frees it. */
char *prepared_find_qemu(const char *named, Error *error);

int provenance_take(Provenance *provenance, const char *qemu, Error *error);

/* Returns 1, or 0 if there is none. It may be stale. */
int prepared_load(Prepared *prepared, bool is_emulated, Error *error);
int prepared_save(const Prepared *prepared, Error *error);
int prepared_require_fresh(const Prepared *prepared, Error *error);

/* Loads one that can be started now, or says what to do. */
int prepared_find(Prepared *prepared, bool is_emulated, Error *error);

int kvm_require_access(Error *error);

/*
 * Fails if a trial boot hung with this QEMU and this host kernel. `attempt` names all else that
 * the outcome depends on; NULL stands for any.
 */
int kvm_recall_trial(const char *qemu, const char *attempt, Error *error);

/* `failure` is NULL if an earlier one is only to be forgotten. */
void kvm_remember_trial(const char *qemu, const char *attempt, const Error *failure);
