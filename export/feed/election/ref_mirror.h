/* Copies the documents of refs through the control topic, so that every host can serve them. */
#pragma once

#include "export/feed/election/control_record.h"

/* Implements RefReplicator. `control_writer` is the FencedWriter of the control topic. */
[[nodiscard]] bool ref_mirror_send(void *control_writer, const Checksum *sha256, Bytes document,
                                   CancelToken *cancel, GError **error);

/* Reassembles the documents. Owned by one thread. */
typedef struct RefMirror RefMirror;
RefMirror *ref_mirror_new(const Config *config);
void ref_mirror_free(RefMirror *mirror);

/* Adds a CONTROL_REF record, and stores the document if that completes it. A storage error is only logged. */
void ref_mirror_add_chunk(RefMirror *mirror, ControlRecord record);

/* Call for each heartbeat. Discards the documents whose sender has stopped. */
void ref_mirror_expire_documents(RefMirror *mirror);

/* Whether no document is incomplete. */
bool ref_mirror_is_idle(const RefMirror *mirror);
