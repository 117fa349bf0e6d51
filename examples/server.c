/* server.c: a key-value server in which a request takes a few hundred nanoseconds, but one in a
 * million takes milliseconds. Find out why:
 *
 *     tickwise run --trigger handle_request --slowest 1 -- ./server
 *     tickwise calls --call slowest
 *     tickwise explain handle_request
 *
 * It makes up its own requests, so that it needs no client, and runs for about a second. Its
 * argument, if any, is their number. -DNO_PRINTF builds a faster version, for `tickwise diff`. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Keeps these small functions apart, as they would be in a real server's many files.
#define SEPARATE __attribute__((noinline))

enum { SLOTS = 4096, KEYS = 2000, JOURNAL_ENTRIES = 160000 };

struct request {
	char verb;
	char key[16];
	uint64_t value;
};

struct entry {
	char key[16];
	uint64_t value;
};

struct change {
	uint32_t slot;
	uint64_t value;
};

static struct entry table[SLOTS];
static struct change journal[JOURNAL_ENTRIES];
static uint32_t journal_len;

SEPARATE void parse_request(const char *line, struct request *request)
{
	size_t len = 0;
	*request = (struct request){ .verb = line[0] };
	for (line += 4; *line > ' ' && len < sizeof(request->key) - 1; line++)
		request->key[len++] = *line;
	for (line += *line == ' '; *line >= '0' && *line <= '9'; line++)
		request->value = request->value * 10 + (uint64_t)(*line - '0');
}

SEPARATE uint32_t hash_key(const char *key)
{
	uint32_t hash = 2166136261U;
	for (; *key; key++)
		hash = (hash ^ (uint8_t)*key) * 16777619U;
	return hash;
}

SEPARATE struct entry *find_entry(const struct request *request)
{
	uint32_t slot = hash_key(request->key) % SLOTS;
	while (table[slot].key[0] &&
	       memcmp(table[slot].key, request->key, sizeof(request->key)) != 0)
		slot = (slot + 1) % SLOTS;
	memcpy(table[slot].key, request->key, sizeof(request->key));
	return &table[slot];
}

// A radix sort, which keeps the changes of one slot in their order.
SEPARATE void sort_journal(void)
{
	static struct change sorted[JOURNAL_ENTRIES];
	for (int shift = 0; SLOTS >> shift > 1; shift++) {
		uint32_t next[2] = { 0, 0 };
		for (uint32_t i = 0; i < journal_len; i++)
			next[1] += !(journal[i].slot >> shift & 1);
		for (uint32_t i = 0; i < journal_len; i++)
			sorted[next[journal[i].slot >> shift & 1]++] = journal[i];
		for (uint32_t i = 0; i < journal_len; i++)
			journal[i] = sorted[i];
	}
}

SEPARATE void drop_overwritten(void)
{
	uint32_t kept = 0;
	for (uint32_t i = 0; i < journal_len; i++)
		if (i + 1 == journal_len || journal[i + 1].slot != journal[i].slot)
			journal[kept++] = journal[i];
	journal_len = kept;
}

SEPARATE uint32_t compact_journal(void)
{
	sort_journal();
	drop_overwritten();
	return journal_len;
}

// The unlucky request that finds the journal full pays for tidying all of it.
SEPARATE void append_to_journal(const struct entry *entry)
{
	uint32_t at = journal_len < JOURNAL_ENTRIES ? journal_len : compact_journal();
	journal[at] = (struct change){ (uint32_t)(entry - table), entry->value };
	journal_len = at + 1;
}

enum { REPLY_SIZE = 64 }; // more than a key, 20 digits and two signs

SEPARATE size_t format_reply(char reply[REPLY_SIZE], const struct entry *entry)
{
#ifdef NO_PRINTF
	char digits[20], *end = reply;
	for (const char *key = entry->key; *key; key++)
		*end++ = *key;
	*end++ = '=';
	size_t count = 0;
	for (uint64_t rest = entry->value; rest || !count; rest /= 10)
		digits[count++] = (char)('0' + rest % 10);
	while (count)
		*end++ = digits[--count];
	*end++ = '\n';
	return (size_t)(end - reply);
#else
	int len = snprintf(reply, REPLY_SIZE, "%s=%llu\n", entry->key,
			   (unsigned long long)entry->value);
	return len < 0 ? 0 : (size_t)len;
#endif
}

static size_t bytes_sent;

SEPARATE void handle_request(uint64_t id, const char *line)
{
	struct request request;
	parse_request(line, &request);
	struct entry *entry = find_entry(&request);
	if (request.verb == 'S') {
		entry->value = request.value + id;
		append_to_journal(entry);
	}
	char reply[REPLY_SIZE];
	bytes_sent += format_reply(reply, entry);
}

SEPARATE void next_request(char *line, size_t size)
{
	static uint64_t state = 1;
	state = state * 6364136223846793005ULL + 1442695040888963407ULL;
	unsigned key = (unsigned)(state >> 33) % KEYS, value = (unsigned)(state >> 20) % 1000;
	snprintf(line, size, state >> 62 ? "GET user:%u" : "SET user:%u %u", key, value);
}

int main(int argc, char **argv)
{
	uint64_t requests = argc > 1 ? strtoull(argv[1], NULL, 10) : 1000000;
	for (uint64_t id = 1; id <= requests; id++) {
		char line[64];
		next_request(line, sizeof(line));
		handle_request(id, line);
	}
	printf("served %llu requests, sent %zu bytes\n", (unsigned long long)requests, bytes_sent);
	return 0;
}
