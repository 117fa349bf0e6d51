/* instruction.c: classifies instructions with Zydis, as Intel PT sees them. */
#include "image/instruction.h"

#include <Zydis/Zydis.h>

enum { STACK_POINTER = 4 }; // its number in ModRM and SIB bytes and in opcodes

static void init_decoder(ZydisDecoder *decoder, unsigned bits)
{
	if (bits == 64)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	else if (bits == 32)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
	else
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_16, ZYDIS_STACK_WIDTH_16);
}

static enum tw_instruction_kind kind_of(const ZydisDecodedInstruction *insn)
{
	if (insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR &&
	    insn->meta.category != ZYDIS_CATEGORY_SYSCALL)
		return TW_INSN_FAR;
	bool direct = insn->raw.imm[0].is_relative;
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return direct ? TW_INSN_CALL : TW_INSN_INDIRECT_CALL;
	case ZYDIS_MNEMONIC_JMP:
		return direct ? TW_INSN_JUMP : TW_INSN_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_RET:
		return TW_INSN_RETURN;
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
		return TW_INSN_SYSCALL;
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_INTO:
		return TW_INSN_SOFT_INT;
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_SYSEXIT:
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_UIRET:
	case ZYDIS_MNEMONIC_VMCALL:
	case ZYDIS_MNEMONIC_VMLAUNCH:
	case ZYDIS_MNEMONIC_VMRESUME:
		return TW_INSN_FAR;
	case ZYDIS_MNEMONIC_XBEGIN: // Zydis counts these as branches, but they give no TNT bit
	case ZYDIS_MNEMONIC_XEND:
		return TW_INSN_PLAIN;
	default:
		return insn->meta.category == ZYDIS_CATEGORY_COND_BR ? TW_INSN_CONDITIONAL
								     : TW_INSN_PLAIN;
	}
}

// Decoding operands doubles the cost, so first see whether the encoding could name the register.
static bool may_name_stack_pointer(const ZydisDecodedInstruction *insn)
{
	if (!(insn->attributes & ZYDIS_ATTRIB_HAS_MODRM))
		return (insn->opcode & 7) == STACK_POINTER;
	return insn->raw.modrm.reg == STACK_POINTER ||
	       (insn->raw.modrm.rm == STACK_POINTER && insn->raw.disp.value == 0);
}

static bool is_sp(ZydisRegister reg)
{
	return reg == ZYDIS_REGISTER_RSP || reg == ZYDIS_REGISTER_ESP;
}

static bool is_sp_or_bp(ZydisRegister reg)
{
	return is_sp(reg) || reg == ZYDIS_REGISTER_RBP || reg == ZYDIS_REGISTER_EBP;
}

static ZydisRegister register_of(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? operand->reg.value
							    : ZYDIS_REGISTER_NONE;
}

static bool loads_sp(ZydisMnemonic mnemonic, const ZydisDecodedOperand operands[2])
{
	bool first = is_sp(register_of(&operands[0]));
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		return first && !is_sp_or_bp(register_of(&operands[1]));
	case ZYDIS_MNEMONIC_LEA:
		return first && !is_sp_or_bp(operands[1].mem.base);
	case ZYDIS_MNEMONIC_POP:
		return first;
	case ZYDIS_MNEMONIC_XCHG:
		return first != is_sp(register_of(&operands[1]));
	default:
		return false;
	}
}

static bool stores_to_top(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *first)
{
	// `lock or $0,(%rsp)` is how compilers write a fence.
	return first->type == ZYDIS_OPERAND_TYPE_MEMORY && is_sp(first->mem.base) &&
	       first->mem.index == ZYDIS_REGISTER_NONE && first->mem.disp.value == 0 &&
	       (first->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
	       !(insn->attributes & ZYDIS_ATTRIB_HAS_LOCK);
}

void tw_instruction_describe(const ZydisDecoder *decoder, const ZydisDecoderContext *context,
			     const ZydisDecodedInstruction *insn, uint64_t address,
			     struct tw_instruction *out)
{
	*out = (struct tw_instruction){
		.len = insn->length,
		.kind = kind_of(insn),
		.repeats = insn->attributes &
			   (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE),
		.writes_top = insn->mnemonic == ZYDIS_MNEMONIC_PUSH,
		.traps = insn->mnemonic == ZYDIS_MNEMONIC_UD1 ||
			 insn->mnemonic == ZYDIS_MNEMONIC_UD2,
		.returns = insn->meta.category == ZYDIS_CATEGORY_RET ||
			   insn->meta.category == ZYDIS_CATEGORY_SYSRET,
		.is_filler = insn->mnemonic == ZYDIS_MNEMONIC_NOP ||
			     insn->mnemonic == ZYDIS_MNEMONIC_ENDBR32 ||
			     insn->mnemonic == ZYDIS_MNEMONIC_ENDBR64,
	};
	if (out->kind != TW_INSN_PLAIN) {
		if (insn->raw.imm[0].is_relative)
			out->target = address + insn->length + insn->raw.imm[0].value.u;
		if (insn->machine_mode != ZYDIS_MACHINE_MODE_LONG_64)
			out->target = (uint32_t)out->target;
		return;
	}
	if (!may_name_stack_pointer(insn))
		return;
	ZydisDecodedOperand operands[2] = { 0 };
	uint8_t count = insn->operand_count_visible < 2 ? insn->operand_count_visible : 2;
	if (ZYAN_SUCCESS(ZydisDecoderDecodeOperands(decoder, context, insn, operands, count))) {
		out->loads_sp = loads_sp(insn->mnemonic, operands);
		out->writes_top |= stores_to_top(insn, &operands[0]);
	}
}

bool tw_instruction_decode(const uint8_t *code, size_t len, uint64_t address, unsigned bits,
			   struct tw_instruction *out)
{
	ZydisDecoder decoder;
	ZydisDecoderContext context;
	ZydisDecodedInstruction insn;
	init_decoder(&decoder, bits);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, code, len, &insn)))
		return false;
	tw_instruction_describe(&decoder, &context, &insn, address, out);
	return true;
}
