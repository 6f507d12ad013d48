// The part of a config.json that describes RoPE.
#ifndef PEN_MODEL_FILES_CONFIG_ROPE_H
#define PEN_MODEL_FILES_CONFIG_ROPE_H

#include "model/files/config.h"
#include "model/files/json.h"

enum { PEN_MAX_CONTEXT = 1 << 30 };

// `config` has its architecture, head_dim and context. YaRN may lengthen the context.
void pen_config_read_rope(pen_checker *checker, const json_t *json, pen_config *config);

#endif
