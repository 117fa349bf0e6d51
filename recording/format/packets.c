#include "recording/format/packets.h"

#include "base/cleanup.h"

#include <intel-pt.h>
#include <string.h>

static const uint8_t psb[16] = { 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82,
				 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82 };

static void free_decoder(struct pt_packet_decoder **decoder)
{
	pt_pkt_free_decoder(*decoder);
}

static struct pt_packet_decoder *decoder_over(const uint8_t *bytes, size_t len)
{
	struct pt_config config;
	pt_config_init(&config);
	config.begin = (uint8_t *)bytes;
	config.end = config.begin + len;
	return pt_pkt_alloc_decoder(&config);
}

static void survey_packet(struct tw_survey *survey, const struct pt_packet *packet)
{
	survey->mtc |= packet->type == ppt_mtc;
	survey->cyc |= packet->type == ppt_cyc;
	if (packet->type != ppt_tsc)
		return;
	survey->last_tsc = packet->payload.tsc.tsc;
	if (!survey->tsc)
		survey->first_tsc = survey->last_tsc;
	survey->tsc = true;
}

// Reads from `bytes`, which start at a PSB, up to an error or a packet of type `last`. Returns how
// far it came.
static size_t survey_from(const uint8_t *bytes, size_t len, enum pt_packet_type last,
			  struct tw_survey *survey)
{
	tw_cleanup(free_decoder) struct pt_packet_decoder *decoder = decoder_over(bytes, len);
	struct pt_packet packet;
	size_t done = 0;
	if (!decoder || pt_pkt_sync_set(decoder, 0) < 0)
		return 0;
	while (pt_pkt_next(decoder, &packet, sizeof(packet)) > 0 && packet.type != last) {
		survey_packet(survey, &packet);
		done += packet.size;
	}
	return done;
}

struct tw_survey tw_survey_packets(const uint8_t *bytes, size_t len)
{
	struct tw_survey survey = { 0 };
	const uint8_t *at = bytes, *end = bytes + len;
	while ((at = memmem(at, end - at, psb, sizeof(psb)))) {
		survey.psb = true;
		size_t done = survey_from(at, end - at, ppt_invalid, &survey);
		at += TW_MAX(done, sizeof(psb));
	}
	return survey;
}

static uint64_t tsc_at_psb(const uint8_t *at, const uint8_t *end)
{
	struct tw_survey survey = { 0 };
	if (at)
		survey_from(at, end - at, ppt_psbend, &survey);
	return survey.first_tsc;
}

const uint8_t *tw_last_psb(const uint8_t *bytes, size_t len)
{
	for (size_t after = len; after >= sizeof(psb); after--)
		if (!memcmp(bytes + after - sizeof(psb), psb, sizeof(psb)))
			return bytes + after - sizeof(psb);
	return NULL;
}

static size_t without_padding(const uint8_t *bytes, size_t len)
{
	while (len && !bytes[len - 1])
		len--;
	return len;
}

struct tw_overlap tw_find_overlap(const struct tw_piece *earlier, const struct tw_piece *later)
{
	const uint8_t *earlier_end = earlier->data + earlier->len, *end = later->data + later->len;
	size_t used = without_padding(earlier->data, earlier->len);
	// A PSB alone would match anywhere: it takes what follows it, its TSC above all.
	const uint8_t *tail = tw_last_psb(earlier->data, used - TW_MIN(used, 2));
	const uint8_t *first = memmem(later->data, later->len, psb, sizeof(psb));
	if (!tail || !first)
		return (struct tw_overlap){ 0 };
	// Most snapshots do not overlap, and this tells so without reading all of their pages.
	uint64_t tail_tsc = tsc_at_psb(tail, earlier_end);
	if (tail_tsc && tsc_at_psb(first, end) > tail_tsc)
		return (struct tw_overlap){ 0 };
	size_t repeated = earlier->data + used - tail;
	const uint8_t *match = memmem(first, end - first, tail, repeated);
	if (!match)
		return (struct tw_overlap){ 0 };
	// Zeros at the end may be the rest of the last packet. Those that are not are PADs.
	while (tail + repeated < earlier_end && match + repeated < end && !match[repeated])
		repeated++;
	return (struct tw_overlap){
		.skipped = match - later->data,
		.repeated = repeated,
		.nothing_new = !without_padding(match + repeated, end - match - repeated),
	};
}
