/* disassembly.c: capstone writes the text, and Zydis gives the length and the operands.
 *
 * capstone 4 rejects or misreads some AVX-512 instructions, so Zydis also writes those. */
#include "analysis/code/disassembly.h"

#include "base/on_demand.h"
#include "base/vec.h"

#include <Zydis/Zydis.h>
#include <capstone.h>

#define FUNCTIONS(X) \
	X(cs_close) \
	X(cs_disasm) \
	X(cs_free) \
	X(cs_open) \
	X(cs_option) \
	X(cs_strerror)
TW_ON_DEMAND(capstone, "libcapstone.so." TW_TEXT_OF(CS_API_MAJOR), "capstone", FUNCTIONS)

bool tw_disassembler_open(enum tw_syntax syntax, struct tw_disassembler *out, struct tw_error *err)
{
	static const cs_mode modes[] = { CS_MODE_64, CS_MODE_32 };
	*out = (struct tw_disassembler){ .syntax = syntax };
	if (!load_capstone(err))
		return false;
	for (size_t i = 0; i < TW_COUNT(modes); i++) {
		cs_err status = capstone.cs_open(CS_ARCH_X86, modes[i], &out->handles[i]);
		if (status == CS_ERR_OK && syntax == TW_SYNTAX_ATT)
			status = capstone.cs_option(out->handles[i], CS_OPT_SYNTAX,
						    CS_OPT_SYNTAX_ATT);
		if (status != CS_ERR_OK)
			return tw_fail(err, TW_UNAVAILABLE, "use a full build of capstone",
				       "cannot disassemble x86: %s", capstone.cs_strerror(status));
	}
	return true;
}

void tw_disassembler_close(struct tw_disassembler *disassembler)
{
	for (size_t i = 0; i < TW_COUNT(disassembler->handles); i++)
		if (disassembler->handles[i])
			capstone.cs_close(&disassembler->handles[i]);
}

static void read_operand(const ZydisDisassembledInstruction *insn,
			 const ZydisDecodedOperand *operand, struct tw_disassembled *out)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    insn->info.mnemonic == ZYDIS_MNEMONIC_MOV)
		out->pointer = operand->imm.value.u;
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return;
	ZyanU64 address;
	if (operand->mem.segment == ZYDIS_REGISTER_FS ||
	    operand->mem.segment == ZYDIS_REGISTER_GS ||
	    !ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&insn->info, operand, insn->runtime_address,
						   &address)))
		address = 0;
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN) {
		out->pointer = address;
	} else if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) {
		out->loads = true;
		out->slot = address;
	}
}

static void read_properties(const ZydisDisassembledInstruction *insn, struct tw_disassembled *out)
{
	const ZydisDecodedInstruction *info = &insn->info;
	out->len = info->length;
	out->compares = info->mnemonic == ZYDIS_MNEMONIC_CMP ||
			info->mnemonic == ZYDIS_MNEMONIC_TEST ||
			info->mnemonic == ZYDIS_MNEMONIC_BT;
	if (info->mnemonic == ZYDIS_MNEMONIC_NOP)
		return;
	size_t count = info->meta.category == ZYDIS_CATEGORY_STRINGOP ? info->operand_count
								      : info->operand_count_visible;
	for (size_t i = 0; i < count; i++)
		read_operand(insn, &insn->operands[i], out);
}

bool tw_disassemble(const struct tw_disassembler *disassembler, const struct tw_image *image,
		    uint64_t address, struct tw_disassembled *out)
{
	size_t len;
	const uint8_t *code = tw_image_code(image, address, &len);
	*out = (struct tw_disassembled){ .len = 1 };
	if (!code)
		return false;
	bool is_32bit = tw_image_is_32bit(image);
	ZydisDisassembledInstruction insn;
	__auto_type decode =
		disassembler->syntax == TW_SYNTAX_ATT ? ZydisDisassembleATT : ZydisDisassembleIntel;
	if (!ZYAN_SUCCESS(decode(is_32bit ? ZYDIS_MACHINE_MODE_LONG_COMPAT_32
					  : ZYDIS_MACHINE_MODE_LONG_64,
				 address, code, len, &insn))) {
		snprintf(out->text, sizeof(out->text), ".byte 0x%02x", *code);
		return true;
	}
	read_properties(&insn, out);
	cs_insn *known = NULL;
	size_t count = capstone.cs_disasm(disassembler->handles[is_32bit], code, out->len, address,
					  1, &known);
	if (count == 1 && known->size == out->len)
		snprintf(out->text, sizeof(out->text), "%s%s%s", known->mnemonic,
			 *known->op_str ? " " : "", known->op_str);
	else
		snprintf(out->text, sizeof(out->text), "%s", insn.text);
	if (count)
		capstone.cs_free(known, count);
	return true;
}
