/* tickwise.h: lets a C or C++ program tell tickwise what to record. There is nothing to link.
 *
 *   tickwise_snapshot(a, b);             a snapshot of what led up to here, with two numbers
 *
 *   uint64_t began = tickwise_begin();   a snapshot only if more than `threshold_ns` passed
 *   tickwise_end(began, threshold_ns, a);
 *
 *   tickwise_start();                    record this thread only in between; each interval is
 *   tickwise_stop();                     a snapshot
 *
 *   TICKWISE_ZONE(parse);                shows the rest of this block as a call of `parse`
 *   TICKWISE_ZONE_BEGIN(parse);          the same for any part of one function
 *   TICKWISE_ZONE_END(parse);
 *
 * A zone's name is an identifier, and serves as FUNC in --trigger, --region and `latency`.
 *
 * Each marker is a call of an empty function, which tickwise finds by name, so keep the program's
 * symbols or its debug file. A program has only the markers that it uses. When it is not traced
 * they read no clock and make no system call. They are safe on any thread and in signal handlers.
 * With TICKWISE_DISABLE defined, or anywhere but on x86-64 Linux, they compile to nothing. */
#ifndef TICKWISE_H
#define TICKWISE_H

#include <stdint.h>

#if defined(__x86_64__) && !defined(__ILP32__) && defined(__linux__) && defined(__GNUC__) && \
	!defined(TICKWISE_DISABLE)

/* Names that end in an underscore are not part of the interface.
 *
 * Markers are written in assembly, once in each object file that uses them, so that no optimiser
 * can drop, inline or merge them, and so that they have room for a probe. */
#define TICKWISE_DEFINE_(name, bytes) \
	__asm__ __volatile__(".ifndef " name "\n" \
			     ".pushsection .text." name ",\"axG\",@progbits," name ",comdat\n" \
			     ".p2align 4\n" \
			     ".weak " name "\n" \
			     ".hidden " name "\n" \
			     ".type " name ",@function\n" name ":\n" \
			     ".byte " bytes ", 0xc3\n" \
			     ".size " name ",.-" name "\n" \
			     ".popsection\n" \
			     ".endif" \
			     : \
			     : \
			     : "memory")
#define TICKWISE_NOP_ "0x0f, 0x1f, 0x44, 0, 0"

/* The empty statement keeps the call from becoming a jump, after which it would seem to be made
 * by the caller's caller. */
#define TICKWISE_CALL_(name, call) \
	do { \
		TICKWISE_DEFINE_(name, TICKWISE_NOP_); \
		call; \
		__asm__ __volatile__("" : : : "memory"); \
	} while (0)

#define TICKWISE_INLINE_ static __inline__ __attribute__((always_inline, unused))

#ifdef __cplusplus
extern "C" {
#endif

int tickwise_traced_(void) __asm__("tickwise_traced");
void tickwise_snapshot_(uint64_t, uint64_t) __asm__("tickwise_snapshot");
void tickwise_slow_(uint64_t, uint64_t) __asm__("tickwise_slow");
void tickwise_start_(void) __asm__("tickwise_start");
void tickwise_stop_(void) __asm__("tickwise_stop");

/* Declared here because strict ISO C hides it. */
struct tickwise_time_ {
	uint64_t seconds, nanoseconds;
};
int tickwise_clock_(int, struct tickwise_time_ *) __asm__("clock_gettime");

#ifdef __cplusplus
}
#endif

#define tickwise_snapshot(a, b) \
	TICKWISE_CALL_("tickwise_snapshot", tickwise_snapshot_((uint64_t)(a), (uint64_t)(b)))
#define tickwise_start() TICKWISE_CALL_("tickwise_start", tickwise_start_())
#define tickwise_stop() TICKWISE_CALL_("tickwise_stop", tickwise_stop_())

/* The time in nanoseconds, or 0 if the program is not traced. */
TICKWISE_INLINE_ uint64_t tickwise_begin(void)
{
	struct tickwise_time_ now;
	/* mov $0, %eax: tickwise changes the 0 while it is attached. */
	TICKWISE_DEFINE_("tickwise_traced", "0xb8, 0, 0, 0, 0");
	if (!tickwise_traced_() || tickwise_clock_(1 /* CLOCK_MONOTONIC */, &now))
		return 0;
	return now.seconds * 1000000000U + now.nanoseconds;
}

TICKWISE_INLINE_ void tickwise_end(uint64_t began, uint64_t threshold_ns, uint64_t a)
{
	uint64_t now = began ? tickwise_begin() : 0;
	if (now > began && now - began > threshold_ns)
		TICKWISE_CALL_("tickwise_slow", tickwise_slow_(now - began, a));
}

typedef void tickwise_marker_(void);

/* A declaration inside a block would take on the linkage of a C++ namespace around it. */
#define TICKWISE_MARKER_(name) \
	__extension__({ \
		tickwise_marker_ *tickwise_address_; \
		TICKWISE_DEFINE_(name, TICKWISE_NOP_); \
		__asm__("lea{q " name "(%%rip), %0| %0, [rip + " name "]}" \
			: "=r"(tickwise_address_)); \
		tickwise_address_; \
	})

TICKWISE_INLINE_ void tickwise_mark_(tickwise_marker_ *marker)
{
	marker();
	__asm__ __volatile__("" : : : "memory");
}

TICKWISE_INLINE_ void tickwise_leave_(tickwise_marker_ *const *marker)
{
	tickwise_mark_(*marker);
}

#define TICKWISE_ZONE_BEGIN(name) tickwise_mark_(TICKWISE_MARKER_("tickwise_zone_begin_" #name))
#define TICKWISE_ZONE_END(name) tickwise_mark_(TICKWISE_MARKER_("tickwise_zone_end_" #name))
#define TICKWISE_ZONE(name) \
	tickwise_marker_ *const tickwise_zone_##name##_ \
		__attribute__((cleanup(tickwise_leave_), unused)) = \
			(tickwise_mark_(TICKWISE_MARKER_("tickwise_zone_begin_" #name)), \
			 TICKWISE_MARKER_("tickwise_zone_end_" #name))

#else

#define tickwise_snapshot(a, b) ((void)(a), (void)(b))
#define tickwise_start() ((void)0)
#define tickwise_stop() ((void)0)
#define tickwise_begin() ((uint64_t)0)
#define tickwise_end(began, threshold_ns, a) ((void)(began), (void)(threshold_ns), (void)(a))
#define TICKWISE_ZONE_BEGIN(name) ((void)0)
#define TICKWISE_ZONE_END(name) ((void)0)
#define TICKWISE_ZONE(name) ((void)0)

#endif
#endif
