#include "authority/anchors.h"

#include <openssl/pem.h>
#include <openssl/provider.h>
#include <string.h>
#include <sys/param.h>

#include "base/digest.h"
#include "base/memory.h"
#include "base/text.h"

enum { BYTES_A_LINE = 48, CHARACTERS_A_LINE = 64, LABEL_DIGITS = 16 };

void anchors_done(Anchors *anchors)
{
    for (size_t i = 0; i < anchors->count; i++) {
        X509_free(anchors->items[i].certificate);
        buffer_done(&anchors->items[i].encoded);
    }
    free(anchors->items);
    OSSL_PROVIDER_unload(anchors->no_algorithms);
    OSSL_LIB_CTX_free(anchors->library);
    *anchors = (Anchors){0};
}

static bool mark_if_known(Anchors *anchors, InputKind kind, const unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < anchors->count; i++) {
        Anchor *anchor = &anchors->items[i];
        if (anchor->encoded.size == size && memcmp(anchor->encoded.data, bytes, size) == 0) {
            anchor->is_from[kind] = true;
            return true;
        }
    }
    return false;
}

/* What is kept is encoded anew, which drops OpenSSL's trust settings and any bytes that follow. */
static bool add_parsed(Anchors *anchors, InputKind kind, X509 *certificate)
{
    unsigned char *bytes = NULL;
    int size = i2d_X509(certificate, &bytes);
    if (size > 0 && !mark_if_known(anchors, kind, bytes, (size_t)size)) {
        Anchor anchor = {.certificate = certificate};
        X509_up_ref(certificate);
        anchor.is_from[kind] = true;
        buffer_add(&anchor.encoded, bytes, (size_t)size);
        APPEND(anchors->items, anchors->count, anchor);
    }
    OPENSSL_free(bytes);
    return size > 0;
}

/*
 * OpenSSL spends most of a parse on decoding the public key, which nothing here uses, and accepts a
 * certificate whose key it cannot decode. So it parses in a library context that has no decoders.
 */
static X509 *parse_without_key(Anchors *anchors, const unsigned char *bytes, size_t size)
{
    if (!anchors->library) {
        anchors->library = OSSL_LIB_CTX_new();
        anchors->no_algorithms =
            anchors->library ? OSSL_PROVIDER_load(anchors->library, "null") : NULL;
    }

    OSSL_LIB_CTX *usual = OSSL_LIB_CTX_set0_default(anchors->library);
    X509 *certificate = d2i_X509_AUX(NULL, &bytes, (long)size);
    OSSL_LIB_CTX_set0_default(usual);
    return certificate;
}

/* Few have trust settings, and to check those OpenSSL would first parse every extension. */
static bool is_barred(X509 *certificate)
{
    return (X509_get0_trust_objects(certificate) || X509_get0_reject_objects(certificate)) &&
           X509_check_trust(certificate, X509_TRUST_SSL_SERVER, 0) == X509_TRUST_REJECTED;
}

bool anchors_add(Anchors *anchors, InputKind kind, const unsigned char *bytes, size_t size)
{
    /* Most certificates come several times. */
    if (mark_if_known(anchors, kind, bytes, size)) {
        return true;
    }
    AUTO_CERTIFICATE X509 *certificate = parse_without_key(anchors, bytes, size);
    return certificate && !is_barred(certificate) && add_parsed(anchors, kind, certificate);
}

static bool add_next_block(Anchors *anchors, InputKind kind, BIO *source)
{
    char *name = NULL;
    char *header = NULL;
    unsigned char *bytes = NULL;
    long size = 0;
    bool is_added = PEM_read_bio(source, &name, &header, &bytes, &size) &&
                    text_ends_with(name, "CERTIFICATE") &&
                    anchors_add(anchors, kind, bytes, (size_t)size);

    OPENSSL_free(name);
    OPENSSL_free(header);
    OPENSSL_free(bytes);
    return is_added;
}

bool anchors_add_contents(Anchors *anchors, InputKind kind, const Buffer *contents)
{
    AUTO_BIO BIO *source = bio_over(contents);
    bool has_any = false;

    /* A damaged block does not hide those after it. */
    size_t left_before = contents->size + 1;
    while (source && BIO_ctrl_pending(source) < left_before) {
        left_before = BIO_ctrl_pending(source);
        has_any |= add_next_block(anchors, kind, source);
    }
    return has_any ||
           anchors_add(anchors, kind, (const unsigned char *)buffer_text(contents), contents->size);
}

void anchor_format(const Anchor *anchor, Buffer *text)
{
    const unsigned char *bytes = (const unsigned char *)anchor->encoded.data;
    size_t size = anchor->encoded.size;

    buffer_add_text(text, "-----BEGIN CERTIFICATE-----\n");
    for (size_t done = 0; done < size; done += BYTES_A_LINE) {
        unsigned char line[CHARACTERS_A_LINE + 1];
        EVP_EncodeBlock(line, bytes + done, (int)MIN(BYTES_A_LINE, size - done));
        buffer_format(text, "%s\n", line);
    }
    buffer_add_text(text, "-----END CERTIFICATE-----\n");
}

char *anchor_label(const Anchor *anchor)
{
    Digest digest = digest_of(anchor->encoded.data, anchor->encoded.size);
    return text_format("cordon-%.*s", LABEL_DIGITS, digest.text);
}
