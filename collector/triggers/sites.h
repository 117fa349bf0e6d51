/* sites.h: finds the addresses in an image that need a breakpoint, and the role of each. */
#pragma once

#include "collector/session/options.h"
#include "image/image.h"

enum tw_site_role {
	TW_SITE_LOADER = 1 << 0,      // the dynamic loader has changed the mappings
	TW_SITE_PROGRAM = 1 << 1,     // the ELF entry point, if the loader never reports
	TW_SITE_CALL = 1 << 2,        // the function of --trigger or --region
	TW_SITE_OPEN = 1 << 3,        // a zone's begin marker, or tickwise_start
	TW_SITE_CLOSE = 1 << 4,       // a zone's end marker, or tickwise_stop
	TW_SITE_ENTRY = 1 << 5,       // the function of --trigger-entry
	TW_SITE_LINE = 1 << 6,        // or its line
	TW_SITE_MARKER = 1 << 7,      // tickwise_snapshot
	TW_SITE_SLOW_MARKER = 1 << 8, // tickwise_slow
	TW_SITE_TRACED = 1 << 9,      // tickwise_traced, which gets a patch instead
	// The C library's functions by which a program confines itself.
	TW_SITE_SETRLIMIT = 1 << 10,
	TW_SITE_PRLIMIT = 1 << 11,
	TW_SITE_PRCTL = 1 << 12,
	TW_SITES_CONFINING = TW_SITE_SETRLIMIT | TW_SITE_PRLIMIT | TW_SITE_PRCTL,
	TW_SITE_GO = 1 << 14,        // beside TW_SITE_CALL or TW_SITE_ENTRY: it is a Go function
	TW_SITE_GO_RETURN = 1 << 15, // where a call of one has been seen to return to
};

struct tw_site {
	uint64_t address;
	unsigned roles;
};

typedef TW_VEC(struct tw_site) tw_sites;

// The length of FILE if the text is FILE:LINE, else 0.
size_t tw_split_line(const char *text, uint32_t *line);

// A name of the form 0xADDRESS refers to the executable, and matches in no library.
bool tw_sites_find(struct tw_image *image, bool is_program, const struct tw_record_options *options,
		   tw_sites *out, struct tw_error *err);
