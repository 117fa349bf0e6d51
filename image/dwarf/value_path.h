/* value_path.h: turns an expression such as "req->user.name:str" into the loads that read it.
 *
 *     EXPR = {"*"} NAME {"." MEMBER | "->" MEMBER | "[" NUMBER "]"} [":str"]
 *
 * NAME is arg0 to arg5, ret, or a parameter. As in gdb, "." and "->" mean the same. */
#pragma once

#include "image/registers.h"
#include "image/types.h"

enum tw_value_format {
	TW_VALUE_UNTYPED, // a whole register
	TW_VALUE_UNSIGNED,
	TW_VALUE_SIGNED,
	TW_VALUE_ADDRESS,
	TW_VALUE_FLOAT, // of 32 or 64 bits
	TW_VALUE_STRING,
};

#define TW_MAX_LOADS 12

// Start with the register `base`. For each load, add its offset and read memory there: a pointer,
// or for the last, the value. A number is `bits` bits of the result, from bit `shift` on.
struct tw_value_path {
	enum tw_call_register base;
	unsigned loads;
	uint64_t offsets[TW_MAX_LOADS];
	enum tw_value_format format;
	unsigned shift, bits;
	uint64_t capacity; // of a string in an array; else 0
};

// Fails with TW_USAGE if the text is no expression.
bool tw_value_check_syntax(const char *expression, struct tw_error *err);
// For the function that starts at `entry`. A plain register needs no debug info. The remedy of a
// failure lists the parameters or members that there are. Its code is TW_UNAVAILABLE if not even
// the parameter was found.
bool tw_image_value_path(struct tw_image *image, uint64_t entry, const char *expression,
			 struct tw_value_path *out, struct tw_error *err);
