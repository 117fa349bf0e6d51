#include "image/system_calls.h"

#include "base/vec.h"
#include "image/image.h"

#include <Zydis/Zydis.h>

enum { REGISTERS = 16, LONGEST_FUNCTION = 1 << 16 };

struct tw_syscall_name tw_syscall_name(int32_t number)
{
	static const char *const names_64[] = {
#include "image/syscall_names_64.h"
	};
	static const char *const names_32[] = {
#include "image/syscall_names_32.h"
	};
	bool is_32bit = number & TW_SYSCALL_32BIT;
	uint32_t index = number & ~TW_SYSCALL_32BIT;
	const char *const *names = is_32bit ? names_32 : names_64;
	struct tw_syscall_name name;
	if (index < (is_32bit ? TW_COUNT(names_32) : TW_COUNT(names_64)) && names[index])
		snprintf(name.text, sizeof(name.text), "%s", names[index]);
	else
		snprintf(name.text, sizeof(name.text), "syscall %u", index);
	return name;
}

// The index of the general-purpose register that an operand is, or is a part of; else -1.
static int register_of(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return -1;
	ZydisRegister whole =
		ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
		       ? (int)(whole - ZYDIS_REGISTER_RAX)
		       : -1;
}

static int32_t constant_result(const ZydisDecodedInstruction *insn,
			       const ZydisDecodedOperand *operands, const int32_t *values)
{
	if (insn->operand_count_visible != 2 || insn->operand_width < 32)
		return TW_NO_SYSCALL;
	int source = register_of(&operands[1]);
	if (insn->mnemonic == ZYDIS_MNEMONIC_XOR && source == register_of(&operands[0]))
		return 0;
	if (insn->mnemonic != ZYDIS_MNEMONIC_MOV)
		return TW_NO_SYSCALL;
	if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    operands[1].imm.value.u < TW_SYSCALL_32BIT)
		return (int32_t)operands[1].imm.value.u;
	return source < 0 ? TW_NO_SYSCALL : values[source];
}

static void forget(int32_t *values)
{
	for (int i = 0; i < REGISTERS; i++)
		values[i] = TW_NO_SYSCALL;
}

// Follows the constants in registers through one instruction.
static void track(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operands,
		  int32_t *values)
{
	int32_t result = constant_result(insn, operands, values);
	for (int i = 0; i < insn->operand_count; i++) {
		int written = register_of(&operands[i]);
		if (written >= 0 && operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			values[written] = i ? TW_NO_SYSCALL : result;
	}
	ZydisInstructionCategory category = insn->meta.category;
	if (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_UNCOND_BR ||
	    category == ZYDIS_CATEGORY_RET)
		forget(values);
	else if (category == ZYDIS_CATEGORY_SYSCALL || category == ZYDIS_CATEGORY_INTERRUPT)
		values[0] = TW_NO_SYSCALL;
}

// Reads the function from its start, as if each conditional fell through.
int32_t tw_image_syscall_at(struct tw_image *image, uint64_t address)
{
	uint32_t symbol = tw_image_symbol_at(image, address);
	if (symbol == TW_NO_SYMBOL)
		return TW_NO_SYSCALL;
	uint64_t start = tw_image_symbols(image, NULL)[symbol].address;
	size_t len = 0, at = 0;
	const uint8_t *code = tw_image_code(image, start, &len);
	if (!code || address - start > TW_MIN(len, LONGEST_FUNCTION))
		return TW_NO_SYSCALL;
	bool is_32bit = tw_image_is_32bit(image);
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder,
			 is_32bit ? ZYDIS_MACHINE_MODE_LONG_COMPAT_32 : ZYDIS_MACHINE_MODE_LONG_64,
			 is_32bit ? ZYDIS_STACK_WIDTH_32 : ZYDIS_STACK_WIDTH_64);
	int32_t values[REGISTERS];
	forget(values);
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	for (; start + at < address; at += insn.length) {
		if (ZYAN_FAILED(
			    ZydisDecoderDecodeFull(&decoder, code + at, len - at, &insn, operands)))
			return TW_NO_SYSCALL;
		track(&insn, operands, values);
	}
	if (start + at != address || values[0] == TW_NO_SYSCALL)
		return TW_NO_SYSCALL;
	return values[0] | (is_32bit ? TW_SYSCALL_32BIT : 0);
}
