/* limits.h: the stated limits. Input past one is refused with TW_LIMIT. */
#pragma once

#define TW_MAX_FILE_BYTES (64ull << 30)        // a recording or a bundle
#define TW_MAX_DECOMPRESSED_BYTES (4ull << 30) // what perf's -z or a bundle expands to
#define TW_MAX_IMAGE_BYTES (16ull << 30)       // an ELF file, with its debug info
#define TW_MAX_THREADS 100000                  // in one recording
#define TW_MAX_MAPPINGS 1000000                // executable mappings in one recording
#define TW_MAX_SNAPSHOTS 1000000
#define TW_MAX_DEPTH 1000000 // open calls on one thread
#define TW_MAX_DAYS 100      // from a recording's first time to its last
#define TW_MAX_JOBS 256
#define TW_MAX_SUMMARY_BYTES (256u << 20) // what a stored summary expands to
#define TW_MAX_SUMMARY_ROWS 4000000       // its functions, edges or ranges of code
#define TW_MAX_SUMMARY_STACKS 100000      // more are merged, not refused
#define TW_MAX_PAGE_SPANS 4000000         // in one HTML page
#define TW_MAX_ARCHIVE_ENTRIES 20000

// Code that no file holds, as from a JIT compiler.
#define TW_MAX_FUNCTION_BYTES (64u << 20)
#define TW_MAX_JIT_RECORD_BYTES (64u << 20) // in a jitdump file
#define TW_MAX_PERF_MAP_LINE 4096u          // the rest of a longer one is dropped
#define TW_MAX_CODE_RECORDS 10000000        // in one recording
#define TW_MAX_CODE_VERSIONS 4000000        // functions, their patched copies and unnamed pieces
#define TW_MAX_CODE_COPY_BYTES (4ull << 30) // in those copies

// Go's tables in one image.
#define TW_MAX_GO_FUNCTIONS 10000000
#define TW_MAX_GO_ROWS 100000000 // changes of file, line or inlined function that are decoded
#define TW_MAX_GO_INLINE_DEPTH 256

// A copy of the kernel's text and symbols, and its changes during a recording.
#define TW_MAX_KCORE_BYTES (4ull << 30)
#define TW_MAX_KALLSYMS_BYTES (256u << 20) // and as much for the list of modules
#define TW_MAX_KERNEL_SYMBOLS 4000000
#define TW_MAX_KERNEL_MODULES 10000
#define TW_MAX_KERNEL_NAME 1024       // a symbol or a module with a longer one is skipped
#define TW_MAX_KERNEL_CHANGES 1000000 // TEXT_POKE and KSYMBOL records
