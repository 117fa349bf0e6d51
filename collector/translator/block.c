#include "collector/translator/block.h"

#include "base/vec.h"
#include "image/instruction.h"

#include <Zydis/Zydis.h>
#include <linux/rseq.h>
#include <string.h>

#define CONTROL(field) ((uint32_t)offsetof(struct tw_thread_control, field))
#define EMIT(builder, ...) \
	emit(builder, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

enum { GS = 0x65, FS = 0x64, REX_W = 0x48, STORE = 0x89, LOAD = 0x8b, JRCXZ = 0xe3, JMP = 0xe9 };
enum { RAX_BIT = 1 << TW_RAX, RCX_BIT = 1 << TW_RCX };

struct source_instruction {
	uint64_t ip, next;
	const uint8_t *bytes;
	ZydisDecoderContext context;
	ZydisDecodedInstruction decoded;
	struct tw_instruction flow;
};

// A conditional branch, whose exit is written after the body of the block.
struct side_exit {
	uint64_t target;
	tw_log_record record;
	uint16_t displacement_at;
};

struct block_builder {
	const struct tw_block_source *source;
	struct tw_translated_block *block;
	ZydisDecoder decoder;
	uint64_t ip;            // of the next instruction to translate
	tw_log_record unlogged; // the instructions before it
	unsigned piece;
	uint8_t code[TW_BLOCK_MAX_SOURCE]; // of that piece
	size_t code_len;
	uint16_t push_displacements_at[TW_BLOCK_MAX_PIECES]; // by call; 0 if it needs none
	struct side_exit side_exits[TW_RECORD_MAX_CONDITIONALS];
	size_t side_exit_count;
	// Of a critical section's copy.
	uint16_t descriptor_displacement_at, section_start, section_end;
};

static void emit(struct block_builder *builder, const void *bytes, size_t len)
{
	memcpy(builder->block->bytes + builder->block->len, bytes, len);
	builder->block->len += len;
}

static void emit32(struct block_builder *builder, uint32_t value)
{
	emit(builder, &value, sizeof(value));
}

static void emit64(struct block_builder *builder, uint64_t value)
{
	emit(builder, &value, sizeof(value));
}

// Makes the displacement at `at` lead to the next byte that is emitted.
static void resolve(struct block_builder *builder, uint16_t at)
{
	uint32_t distance = builder->block->len - (at + sizeof(distance));
	memcpy(builder->block->bytes + at, &distance, sizeof(distance));
}

static void mark(struct block_builder *builder, struct tw_recovery_point point)
{
	point.at = builder->block->len;
	builder->block->points[builder->block->point_count++] = point;
}

// From here on, the thread is at the builder's instruction, but for the registers in `spilled`.
static void mark_here(struct block_builder *builder, uint16_t spilled)
{
	mark(builder, (struct tw_recovery_point){ .ip = builder->ip,
						  .unlogged = builder->unlogged,
						  .spilled = spilled });
}

static void mark_lookup(struct block_builder *builder)
{
	mark(builder,
	     (struct tw_recovery_point){ .kind = TW_RECOVER_LOOKUP, .spilled = RAX_BIT | RCX_BIT });
}

// RIP is past an INT3 when it traps, so a second one keeps it within the same recovery point.
static void emit_trap(struct block_builder *builder)
{
	EMIT(builder, TW_OPCODE_INT3, TW_OPCODE_INT3);
}

// Moves between a register and a field of the thread's control block.
static void emit_control(struct block_builder *builder, uint8_t opcode, unsigned reg,
			 uint32_t field)
{
	EMIT(builder, GS, REX_W | (reg >> 3) << 2, opcode, (reg & 7) << 3 | 4, 0x25);
	emit32(builder, field);
}

static void spill(struct block_builder *builder, unsigned reg)
{
	emit_control(builder, STORE, reg, CONTROL(spills) + reg * sizeof(uint64_t));
}

static void reload(struct block_builder *builder, unsigned reg)
{
	emit_control(builder, LOAD, reg, CONTROL(spills) + reg * sizeof(uint64_t));
}

// The kernel's abort loses the address of the instruction, and with it the recovery point.
static void publish_spills(struct block_builder *builder, uint32_t spilled)
{
	if (!builder->source->section)
		return;
	EMIT(builder, GS, 0xc7, 0x04, 0x25); // mov dword gs:[spilled], imm32
	emit32(builder, CONTROL(spilled));
	emit32(builder, spilled);
}

static void emit_constant(struct block_builder *builder, unsigned reg, uint64_t value)
{
	bool wide = value > UINT32_MAX;
	if (wide || reg >= 8)
		EMIT(builder, 0x40 | wide << 3 | reg >> 3);
	EMIT(builder, 0xb8 | (reg & 7)); // mov reg, imm
	emit(builder, &value, wide ? 8 : 4);
}

// The lookup table has only guessed that this block is the target.
static void emit_target_check(struct block_builder *builder)
{
	mark_lookup(builder);
	emit_control(builder, LOAD, TW_RCX, CONTROL(target));
	emit_constant(builder, TW_RAX, -builder->ip);
	EMIT(builder, REX_W, 0x8d, 0x0c, 0x01); // lea rcx, [rcx + rax]
	EMIT(builder, JRCXZ, 7, JMP);           // past the jump, and the trap that follows it
	builder->block->mismatch_at = builder->block->len;
	emit32(builder, 0);
}

// Completes the record, whose first byte the indirect branch has written.
static void emit_target_label(struct block_builder *builder)
{
	mark_lookup(builder);
	reload(builder, TW_RAX);
	emit_control(builder, LOAD, TW_RCX, CONTROL(cursor));
	EMIT(builder, GS, 0xc7, 0x41, 1); // mov dword gs:[rcx + 1], imm32
	emit32(builder,
	       (builder->source->label << TW_RECORD_LABEL_SHIFT | 1 << TW_RECORD_INDIRECT_SHIFT) >>
		       8);
}

// A block is entered with the cursor in RCX, and a record written there.
static void emit_entries(struct block_builder *builder)
{
	struct tw_translated_block *block = builder->block;
	if (builder->source->in_lookup)
		emit_target_check(builder);
	uint16_t log_full = block->len;
	mark_here(builder, RCX_BIT);
	emit_trap(builder);
	if (builder->source->in_lookup)
		emit_target_label(builder);

	block->linked_entry = block->len;
	mark(builder, (struct tw_recovery_point){ .kind = TW_RECOVER_UNCOMMITTED,
						  .ip = builder->ip,
						  .spilled = RCX_BIT });
	EMIT(builder, REX_W, 0x8d, 0x49, sizeof(tw_log_record)); // lea rcx, [rcx + 4]
	emit_control(builder, STORE, TW_RCX, CONTROL(cursor));
	mark_here(builder, RCX_BIT);
	EMIT(builder, JRCXZ, log_full - (block->len + 2));
	if (builder->source->breakpoint >= 0) {
		EMIT(builder, GS, 0x0f, 0xb6, 0x0c, 0x25); // movzx ecx, byte gs:[armed + index]
		emit32(builder, CONTROL(armed) + builder->source->breakpoint);
		EMIT(builder, JRCXZ, 2);
		emit_trap(builder);
	}
	reload(builder, TW_RCX);
	block->native_entry = block->len;
}

// Traps unless the program still has the bytes that the block was made from.
static void emit_source_check(struct block_builder *builder)
{
	size_t len = builder->code_len, width = len >= sizeof(uint64_t) ? sizeof(uint64_t) : 1;
	mark_here(builder, 0);
	spill(builder, TW_RAX);
	spill(builder, TW_RCX);
	for (size_t done = 0; done < len; done += width) {
		size_t at = TW_MIN(done, len - width);
		uint64_t expected = 0;
		memcpy(&expected, builder->code + at, width);
		mark_here(builder, RAX_BIT | RCX_BIT);
		emit_constant(builder, TW_RAX, builder->ip + at);
		if (width == 1)
			EMIT(builder, 0x0f, 0xb6, 0x00); // movzx eax, byte [rax]
		else
			EMIT(builder, REX_W, LOAD, 0x00); // mov rax, [rax]
		emit_constant(builder, TW_RCX, -expected);
		EMIT(builder, REX_W, 0x8d, 0x0c, 0x01); // lea rcx, [rcx + rax]
		EMIT(builder, JRCXZ, 2);
		mark(builder, (struct tw_recovery_point){ .kind = TW_RECOVER_CHANGED,
							  .ip = builder->ip,
							  .spilled = RAX_BIT | RCX_BIT });
		emit_trap(builder);
	}
	mark_here(builder, RAX_BIT | RCX_BIT);
	reload(builder, TW_RAX);
	reload(builder, TW_RCX);
}

// Registers the copy as the thread's critical section, in place of the original.
static void begin_section(struct block_builder *builder)
{
	mark_here(builder, 0);
	spill(builder, TW_RAX);
	spill(builder, TW_RCX);
	mark_here(builder, RAX_BIT | RCX_BIT);
	publish_spills(builder, RAX_BIT | RCX_BIT);
	emit_control(builder, LOAD, TW_RCX, CONTROL(rseq_cs));
	EMIT(builder, REX_W, 0x8d, 0x05); // lea rax, [rip + descriptor]
	builder->descriptor_displacement_at = builder->block->len;
	emit32(builder, 0);
	EMIT(builder, REX_W, STORE, 0x01); // mov [rcx], rax
	builder->section_start = builder->section_end = builder->block->len;
	reload(builder, TW_RAX);
	reload(builder, TW_RCX);
	publish_spills(builder, 0);
}

static void emit_section_descriptor(struct block_builder *builder)
{
	const struct tw_block_source *source = builder->source;
	uint64_t address = source->cache_address + source->offset;
	emit32(builder, source->section->signature);
	struct rseq_cs descriptor = {
		.start_ip = address + builder->section_start,
		.post_commit_offset = builder->section_end - builder->section_start,
		.abort_ip = address + builder->block->len,
	};
	mark(builder, (struct tw_recovery_point){ .kind = TW_RECOVER_ABORTED, .ip = source->ip });
	emit_trap(builder);
	while ((address + builder->block->len) % sizeof(descriptor))
		EMIT(builder, TW_OPCODE_INT3);
	resolve(builder, builder->descriptor_displacement_at);
	emit(builder, &descriptor, sizeof(descriptor));
}

// Leaves for the builder's instruction.
static void emit_exit(struct block_builder *builder)
{
	struct tw_translated_block *block = builder->block;
	struct tw_block_exit *link = &block->exits[block->exit_count++];
	link->target = builder->ip;
	mark_here(builder, 0);
	spill(builder, TW_RCX);
	mark_here(builder, RCX_BIT);
	emit_control(builder, LOAD, TW_RCX, CONTROL(cursor));
	EMIT(builder, GS, 0xc7, 0x01); // mov dword gs:[rcx], imm32
	link->record_at = block->len;
	emit32(builder, builder->unlogged);
	link->jump_at = block->len;
	EMIT(builder, TW_OPCODE_INT3, 0, 0, 0, 0);
}

static void advance(struct block_builder *builder, uint64_t ip)
{
	builder->ip = ip;
	builder->unlogged++;
}

static bool is_rip_relative(const ZydisDecodedInstruction *decoded)
{
	return (decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM) && decoded->raw.modrm.mod == 0 &&
	       decoded->raw.modrm.rm == 5 && decoded->raw.disp.size;
}

static uint64_t operand_address(const struct source_instruction *insn)
{
	return insn->next + insn->decoded.raw.disp.value;
}

// The bit that extends a base register's number. Only REX has it uninverted.
static bool extends_base(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->encoding) {
	case ZYDIS_INSTRUCTION_ENCODING_VEX:
		return !decoded->raw.vex.B;
	case ZYDIS_INSTRUCTION_ENCODING_EVEX:
		return !decoded->raw.evex.B;
	case ZYDIS_INSTRUCTION_ENCODING_XOP:
		return !decoded->raw.xop.B;
	default:
		return decoded->raw.rex.B;
	}
}

static void decode_operands(const struct block_builder *builder,
			    const struct source_instruction *insn,
			    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT])
{
	ZydisDecoderDecodeOperands(&builder->decoder, &insn->context, &insn->decoded, operands,
				   insn->decoded.operand_count);
}

static bool writes_memory(const struct block_builder *builder,
			  const struct source_instruction *insn)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	decode_operands(builder, insn, operands);
	for (size_t i = 0; i < insn->decoded.operand_count; i++)
		if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			return true;
	return false;
}

// One that the instruction does not use, and can take as its base with no change of prefix.
static unsigned spare_register(const struct block_builder *builder,
			       const struct source_instruction *insn)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	unsigned used = 1 << 4 | 1 << 12; // RSP and R12 would need a SIB byte
	decode_operands(builder, insn, operands);
	for (size_t i = 0; i < insn->decoded.operand_count; i++) {
		if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER)
			continue;
		ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
								       operands[i].reg.value);
		if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
			used |= 1u << (whole - ZYDIS_REGISTER_RAX);
	}
	unsigned reg = extends_base(&insn->decoded) ? 15 : 7;
	while (used >> reg & 1)
		reg--;
	return reg;
}

static void copy(struct block_builder *builder, const struct source_instruction *insn)
{
	emit(builder, insn->bytes, insn->flow.len);
	builder->section_end = builder->block->len;
	advance(builder, insn->next);
}

// The cache is out of a displacement's reach, so a borrowed register holds the operand's address.
static void copy_rip_relative(struct block_builder *builder, const struct source_instruction *insn)
{
	const ZydisDecodedInstruction *decoded = &insn->decoded;
	if (decoded->mnemonic == ZYDIS_MNEMONIC_LEA && decoded->operand_width == 64) {
		emit_constant(builder, decoded->raw.rex.R << 3 | decoded->raw.modrm.reg,
			      operand_address(insn));
		advance(builder, insn->next);
		return;
	}
	unsigned reg = spare_register(builder, insn);
	spill(builder, reg);
	publish_spills(builder, 1u << reg);
	mark_here(builder, 1u << reg);
	emit_constant(builder, reg, operand_address(insn));
	uint8_t *bytes = builder->block->bytes + builder->block->len;
	copy(builder, insn);
	bytes[decoded->raw.modrm.offset] = 0x80 | decoded->raw.modrm.reg << 3 | (reg & 7);
	memset(bytes + decoded->raw.disp.offset, 0, sizeof(int32_t));
	mark_here(builder, 1u << reg);
	reload(builder, reg);
	publish_spills(builder, 0);
}

// Traps if RSP - frame is not negative, which its top byte shows.
static void emit_frame_check(struct block_builder *builder)
{
	struct tw_recovery_point point = { .kind = TW_RECOVER_LOADED_SP,
					   .ip = builder->ip,
					   .unlogged = builder->unlogged };
	mark(builder, point);
	spill(builder, TW_RCX);
	point.spilled = RCX_BIT;
	mark(builder, point);
	emit_control(builder, LOAD, TW_RCX, CONTROL(negated_frame));
	EMIT(builder, REX_W, 0x8d, 0x0c, 0x0c); // lea rcx, [rsp + rcx]
	EMIT(builder, REX_W, 0x0f, 0xc9);       // bswap rcx
	EMIT(builder, 0x0f, 0xb6, 0xc9);        // movzx ecx, cl
	EMIT(builder, JRCXZ, 2, 0xeb, 2);       // to the trap, or else past it
	emit_trap(builder);
	reload(builder, TW_RCX);
}

// Code takes the address of a `struct rseq_cs` just before the critical section that it describes.
static void note_constant(struct block_builder *builder, const struct source_instruction *insn)
{
	const ZydisDecodedInstruction *decoded = &insn->decoded;
	uint64_t value = 0;
	if (decoded->mnemonic == ZYDIS_MNEMONIC_LEA && is_rip_relative(decoded))
		value = operand_address(insn);
	else if (decoded->mnemonic == ZYDIS_MNEMONIC_MOV && decoded->raw.imm[0].size >= 32)
		value = decoded->raw.imm[0].value.u;
	if (value > UINT16_MAX && value % sizeof(struct rseq_cs) == 0)
		builder->block->constants[builder->block->constant_count++] =
			(struct tw_block_constant){ value, insn->ip };
}

static void translate_plain(struct block_builder *builder, const struct source_instruction *insn)
{
	note_constant(builder, insn);
	if (is_rip_relative(&insn->decoded))
		copy_rip_relative(builder, insn);
	else
		copy(builder, insn);
	if (insn->flow.loads_sp && !builder->source->section)
		emit_frame_check(builder);
	// A store could change the very next instruction, so the block ends and the next one
	// checks.
	if (builder->source->is_volatile && !builder->source->section &&
	    writes_memory(builder, insn))
		builder->code_len = 0;
}

static void translate_conditional(struct block_builder *builder,
				  const struct source_instruction *insn)
{
	struct side_exit *side = &builder->side_exits[builder->side_exit_count++];
	advance(builder, insn->next);
	side->target = insn->flow.target;
	side->record = builder->unlogged | 1 << TW_RECORD_TAKEN_SHIFT;
	builder->unlogged += 1 << TW_RECORD_UNTAKEN_SHIFT;
	// Single-stepping cannot tell whether such a branch was taken, and the engines must agree.
	if (side->target == insn->next)
		side->record = builder->unlogged;
	uint8_t opcode = insn->decoded.opcode;
	if ((opcode & 0xf0) == 0xe0) { // LOOP and JRCXZ have only a short form
		emit(builder, insn->bytes, insn->flow.len - 1);
		EMIT(builder, 2);
		mark_here(builder, 0);
		EMIT(builder, 0xeb, 5);
		mark(builder,
		     (struct tw_recovery_point){ .ip = side->target, .unlogged = side->record });
		EMIT(builder, JMP);
	} else {
		EMIT(builder, 0x0f, 0x80 | (opcode & 0x0f));
	}
	side->displacement_at = builder->block->len;
	emit32(builder, 0);
}

// Two 32-bit stores would stall the return's load, so a wide address comes from a constant.
static void push_return_address(struct block_builder *builder,
				const struct source_instruction *insn)
{
	struct tw_translated_block *block = builder->block;
	if (insn->next <= INT32_MAX) {
		EMIT(builder, 0x68); // push imm32
	} else {
		EMIT(builder, 0xff, 0x35); // push [rip + constant]
		builder->push_displacements_at[block->call_count] = block->len;
	}
	emit32(builder, insn->next);
	block->return_addresses[block->call_count++] = insn->next;
}

static void emit_return_addresses(struct block_builder *builder)
{
	for (size_t i = 0; i < builder->block->call_count; i++)
		if (builder->push_displacements_at[i]) {
			resolve(builder, builder->push_displacements_at[i]);
			emit64(builder, builder->block->return_addresses[i]);
		}
}

// Each record costs a wait for the one before, so a block goes on at a direct branch's target.
static void follow(struct block_builder *builder, uint64_t target)
{
	const struct tw_block_source *source = builder->source;
	int64_t start = (int64_t)(target - source->ip);
	advance(builder, target);
	builder->code_len = 0;
	if (builder->piece + 1 == TW_BLOCK_MAX_PIECES || start != (int32_t)start ||
	    source->section || source->is_volatile)
		return;
	builder->block->pieces[++builder->piece].start = (int32_t)start;
	builder->code_len = source->read(source->context, target, builder->piece, builder->code);
}

// Turns the branch into a load of RAX from the same operand.
static void load_target(struct block_builder *builder, const struct source_instruction *insn)
{
	const ZydisDecodedInstruction *decoded = &insn->decoded;
	if (insn->flow.kind == TW_INSN_RETURN) {
		EMIT(builder, REX_W, LOAD, 0x04, 0x24); // mov rax, [rsp]
		return;
	}
	if (is_rip_relative(decoded))
		emit_constant(builder, TW_RAX, operand_address(insn));
	if (decoded->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS)
		EMIT(builder, FS);
	if (is_rip_relative(decoded)) {
		EMIT(builder, REX_W, LOAD, 0x00); // mov rax, [rax]
		return;
	}
	size_t modrm = decoded->raw.modrm.offset;
	EMIT(builder, REX_W | decoded->raw.rex.X << 1 | decoded->raw.rex.B, LOAD,
	     insn->bytes[modrm] & 0xc7);
	emit(builder, insn->bytes + modrm + 1, insn->flow.len - modrm - 1);
}

static void translate_indirect(struct block_builder *builder, const struct source_instruction *insn)
{
	struct tw_translated_block *block = builder->block;
	block->branch_ip = insn->ip;
	spill(builder, TW_RAX);
	spill(builder, TW_RCX);
	mark_here(builder, RAX_BIT | RCX_BIT);
	load_target(builder, insn);
	emit_control(builder, STORE, TW_RAX, CONTROL(target));
	emit_control(builder, LOAD, TW_RCX, CONTROL(cursor));
	EMIT(builder, GS, 0xc6, 0x01, builder->unlogged + 1); // mov byte gs:[rcx], imm8
	if (insn->flow.kind == TW_INSN_RETURN) {
		block->stack_change = sizeof(uint64_t) + (uint16_t)insn->decoded.raw.imm[0].value.u;
		EMIT(builder, REX_W, 0x8d, 0xa4, 0x24); // lea rsp, [rsp + imm32]
		emit32(builder, block->stack_change);
	} else {
		emit_control(builder, STORE, TW_RCX, CONTROL(jumped));
	}
	if (insn->flow.kind == TW_INSN_INDIRECT_CALL) {
		push_return_address(builder, insn);
		block->stack_change = -(int32_t)sizeof(uint64_t);
	}
	mark_lookup(builder);
	EMIT(builder, 0x0f, 0xb7, 0xc8);  // movzx ecx, ax
	EMIT(builder, REX_W, 0x8d, 0x05); // lea rax, [rip + the start of the cache]
	emit32(builder, -(builder->source->offset + block->len + sizeof(uint32_t)));
	EMIT(builder, LOAD, 0x4c, 0x88, TW_LOOKUP_TABLE_AT); // mov ecx, [rax + 4 * rcx + table]
	EMIT(builder, REX_W, 0x8d, 0x0c, 0x01);              // lea rcx, [rcx + rax]
	EMIT(builder, 0xff, 0xe1);                           // jmp rcx
}

// The original instruction runs, so the kernel sees the program's addresses. ptrace stops it there.
static void translate_syscall(struct block_builder *builder, const struct source_instruction *insn)
{
	EMIT(builder, 0xff, 0x25, 0, 0, 0, 0); // jmp [rip]
	emit64(builder, insn->ip);
}

static bool uses_gs(const ZydisDecodedInstruction *decoded)
{
	enum { MOV_TO_SEGMENT = 0x8e, POP_GS = 0xa9 };
	bool loads_segment =
		(decoded->mnemonic == ZYDIS_MNEMONIC_MOV && decoded->opcode == MOV_TO_SEGMENT) ||
		(decoded->mnemonic == ZYDIS_MNEMONIC_POP && decoded->opcode == POP_GS);
	return loads_segment || (decoded->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS) ||
	       decoded->mnemonic == ZYDIS_MNEMONIC_RDGSBASE ||
	       decoded->mnemonic == ZYDIS_MNEMONIC_WRGSBASE ||
	       decoded->mnemonic == ZYDIS_MNEMONIC_LGS;
}

static bool must_be_stepped(const struct source_instruction *insn)
{
	const ZydisDecodedInstruction *decoded = &insn->decoded;
	bool short_address = decoded->address_width != 64;
	// Vendors disagree on what an operand-size prefix does to a branch.
	bool short_operand =
		(decoded->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) && !decoded->raw.rex.W;
	if (uses_gs(decoded))
		return true;
	switch (insn->flow.kind) {
	case TW_INSN_PLAIN: // POPF can set the trap flag, and XBEGIN has a relative target
		return insn->flow.traps || decoded->raw.imm[0].is_relative ||
		       decoded->mnemonic == ZYDIS_MNEMONIC_POPF ||
		       decoded->mnemonic == ZYDIS_MNEMONIC_POPFQ ||
		       decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX ||
		       (short_address && is_rip_relative(decoded));
	case TW_INSN_CONDITIONAL:
		return short_operand || decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;
	case TW_INSN_JUMP:
	case TW_INSN_CALL:
	case TW_INSN_RETURN:
		return short_operand;
	case TW_INSN_INDIRECT_JUMP:
	case TW_INSN_INDIRECT_CALL:
		return short_operand || short_address;
	case TW_INSN_SYSCALL:
		return decoded->mnemonic != ZYDIS_MNEMONIC_SYSCALL || insn->flow.len != 2;
	default:
		return true;
	}
}

// False if the block must end before the next instruction.
static bool fetch(struct block_builder *builder, struct source_instruction *insn)
{
	size_t done = builder->block->pieces[builder->piece].len;
	if (done >= builder->code_len ||
	    (builder->unlogged & TW_RECORD_MAX_INSTRUCTIONS) == TW_RECORD_MAX_INSTRUCTIONS ||
	    !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&builder->decoder, &insn->context,
							builder->code + done,
							builder->code_len - done, &insn->decoded)))
		return false;
	tw_instruction_describe(&builder->decoder, &insn->context, &insn->decoded, builder->ip,
				&insn->flow);
	insn->ip = builder->ip;
	insn->next = insn->ip + insn->flow.len;
	insn->bytes = builder->code + done;
	if (insn->flow.kind == TW_INSN_CONDITIONAL &&
	    builder->side_exit_count == TW_RECORD_MAX_CONDITIONALS)
		return false;
	// A system call is a block of its own, as all that came before it must be in the log.
	return !must_be_stepped(insn) && (insn->flow.kind != TW_INSN_SYSCALL || !builder->unlogged);
}

// Whether the block goes on after it.
static bool translate_instruction(struct block_builder *builder,
				  const struct source_instruction *insn)
{
	mark_here(builder, 0);
	builder->block->pieces[builder->piece].len += insn->flow.len;
	switch (insn->flow.kind) {
	case TW_INSN_PLAIN:
		translate_plain(builder, insn);
		return true;
	case TW_INSN_CONDITIONAL:
		translate_conditional(builder, insn);
		return true;
	case TW_INSN_JUMP:
		follow(builder, insn->flow.target);
		return true;
	case TW_INSN_CALL:
		push_return_address(builder, insn);
		follow(builder, insn->flow.target);
		return true;
	case TW_INSN_SYSCALL:
		translate_syscall(builder, insn);
		return false;
	default:
		translate_indirect(builder, insn);
		return false;
	}
}

bool tw_block_translate(const struct tw_block_source *source, struct tw_translated_block *out)
{
	struct block_builder builder = { .source = source, .block = out, .ip = source->ip };
	ZydisDecoderInit(&builder.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	builder.code_len = source->read(source->context, source->ip, 0, builder.code);
	memset(out->pieces, 0, sizeof(out->pieces));
	out->len = 0;
	out->exit_count = out->point_count = out->constant_count = out->call_count = 0;
	out->branch_ip = 0;
	out->stack_change = 0;
	emit_entries(&builder);
	if (source->is_volatile)
		emit_source_check(&builder);
	if (source->section)
		begin_section(&builder);
	bool goes_on = true;
	for (struct source_instruction insn; goes_on && fetch(&builder, &insn);)
		goes_on = translate_instruction(&builder, &insn);
	if (goes_on)
		emit_exit(&builder);
	for (size_t i = 0; i < builder.side_exit_count; i++) {
		resolve(&builder, builder.side_exits[i].displacement_at);
		builder.ip = builder.side_exits[i].target;
		builder.unlogged = builder.side_exits[i].record;
		emit_exit(&builder);
	}
	emit_return_addresses(&builder);
	if (source->section)
		emit_section_descriptor(&builder);
	return out->pieces[0].len;
}
