#include "collector/sources/probe/analysis/references.h"

#include "base/cleanup.h"
#include "collector/sources/probe/analysis/elf.h"
#include "collector/sources/probe/analysis/rseq.h"
#include "image/dwarf/source.h"
#include "image/elf/unwind.h"

#include <string.h>

struct reference_scan {
	struct tw_references *references;
	tw_addresses tables; // data whose address code computes
	bool absolute;       // the image is not position-independent
};

bool tw_decode(const uint8_t *code, size_t len, ZydisDecodedInstruction *out)
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
	return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, len, out));
}

static bool mark(struct tw_references *references, uint64_t address, enum tw_reference_kind how)
{
	uint64_t offset = address - references->start;
	if (offset < references->size)
		references->marks[offset] |= how;
	return offset < references->size;
}

static bool may_load(const ZydisDecodedInstruction *insn)
{
	return insn->mnemonic != ZYDIS_MNEMONIC_CALL && insn->mnemonic != ZYDIS_MNEMONIC_JMP &&
	       insn->mnemonic != ZYDIS_MNEMONIC_CMP;
}

static bool scan_instruction(struct reference_scan *scan, const struct tw_symbol *symbol,
			     uint64_t next, const ZydisDecodedInstruction *insn)
{
	struct tw_references *references = scan->references;
	uint64_t target = 0;
	if (insn->raw.imm[0].is_relative) {
		target = next + insn->raw.imm[0].value.s;
		if (target - symbol->address < symbol->size)
			return true;
		mark(references, target,
		     symbol->guessed ? TW_REFERENCE_GUESSED_JUMP : TW_REFERENCE_JUMP);
	} else if (scan->absolute && insn->raw.imm[0].size >= 32) {
		mark(references, insn->raw.imm[0].value.u, TW_REFERENCE_POINTER);
	}
	if (tw_is_rip_relative(insn)) {
		target = next + insn->raw.disp.value;
		if (insn->mnemonic == ZYDIS_MNEMONIC_LEA) {
			mark(references, target, TW_REFERENCE_ADDRESS);
			return tw_vec_push(&scan->tables, target);
		}
		mark(references, target, TW_REFERENCE_READ);
		if (may_load(insn))
			return tw_vec_push(&references->loads, target);
	}
	return !target || insn->mnemonic != ZYDIS_MNEMONIC_JMP ||
	       tw_vec_push(&references->jumps, (struct tw_outward_jump){ symbol->address, target });
}

static bool scan_symbol(struct reference_scan *scan, struct tw_image *image,
			const struct tw_symbol *symbol)
{
	size_t len = 0;
	const uint8_t *code = tw_image_code(image, symbol->address, &len);
	for (size_t at = 0; code && at < TW_MIN(len, symbol->size);) {
		ZydisDecodedInstruction insn;
		if (!tw_decode(code + at, len - at, &insn)) {
			at++;
			continue;
		}
		at += insn.length;
		if (!scan_instruction(scan, symbol, symbol->address + at, &insn))
			return false;
	}
	return true;
}

// Relocations' addends and the dynamic symbols' values are among these words too.
static void scan_words(struct tw_references *references, const struct tw_load_segment *segment)
{
	for (size_t at = -segment->address % 8; at + 8 <= segment->size; at += 8) {
		uint64_t word;
		memcpy(&word, segment->bytes + at, sizeof(word));
		mark(references, word, TW_REFERENCE_POINTER);
	}
}

// A position-independent jump table holds offsets from its own start. It ends at the next object
// whose address is taken, or at the first entry that does not lead to code.
static void scan_tables(struct reference_scan *scan, const struct tw_load_segment *segment)
{
	for (size_t i = 0; i < scan->tables.len; i++) {
		uint64_t table = scan->tables.items[i], start = table - segment->address;
		if (start >= segment->size)
			continue;
		uint64_t len = segment->size - start;
		if (i + 1 < scan->tables.len)
			len = TW_MIN(len, scan->tables.items[i + 1] - table);
		for (uint64_t at = 0; at + 4 <= len; at += 4) {
			int32_t offset;
			memcpy(&offset, segment->bytes + start + at, sizeof(offset));
			if (!mark(scan->references, table + offset, TW_REFERENCE_TABLE))
				break;
		}
	}
}

static bool scan_rseq(struct tw_references *references, struct tw_image *image,
		      const tw_load_segments *segments, bool absolute)
{
	tw_cleanup(tw_vec_free) tw_critical_sections sections = { 0 };
	if (!tw_rseq_find(image, segments, absolute, &sections))
		return false;
	tw_vec_each(section, &sections) {
		for (uint64_t at = 0; at < section->length; at++)
			mark(references, section->start + at, TW_REFERENCE_RSEQ);
		for (uint64_t back = 1; back <= strlen(TW_RSEQ_SIGNATURE); back++)
			mark(references, section->abort - back, TW_REFERENCE_RSEQ);
	}
	return true;
}

int tw_compare_addresses(const void *a, const void *b)
{
	return TW_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

bool tw_references_find(struct tw_image *image, struct tw_references *out)
{
	*out = (struct tw_references){ 0 };
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	if (!count)
		return true;
	out->start = symbols[0].address;
	out->size = symbols[count - 1].address + symbols[count - 1].size - out->start;
	out->marks = calloc(out->size + 1, 1);

	tw_cleanup(tw_vec_free) tw_load_segments segments = { 0 };
	struct reference_scan scan = { .references = out };
	bool ok = out->marks && tw_elf_load_segments(image, &segments, &scan.absolute);
	for (uint32_t i = 0; ok && i < count; i++)
		ok = scan_symbol(&scan, image, &symbols[i]);
	tw_vec_sort(&scan.tables, tw_compare_addresses);
	tw_vec_each(segment, &segments) {
		scan_words(out, segment);
		scan_tables(&scan, segment);
	}
	tw_vec_free(&scan.tables);
	ok = ok && scan_rseq(out, image, &segments, scan.absolute);
	size_t pad_count = 0;
	const uint64_t *pads = ok ? tw_image_landing_pads(image, &pad_count) : NULL;
	for (size_t i = 0; i < pad_count; i++)
		mark(out, pads[i], TW_REFERENCE_JUMP);
	return ok;
}

void tw_references_free(struct tw_references *references)
{
	free(references->marks);
	tw_vec_free(&references->jumps);
	tw_vec_free(&references->loads);
}
