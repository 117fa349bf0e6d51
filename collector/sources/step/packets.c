#include "collector/sources/step/packets.h"

#include "image/instruction.h"

#include <intel-pt.h>
#include <string.h>

#define BLOCK_BYTES 4096
#define MIN_BLOCKS 8 // in a small ring, so that dropping one loses little
#define TNT_BITS 6
#define LONGEST_PACKET 16
#define UNKNOWN_IP (1ull << 63) // not canonical, so no address is compressed against it

static void put(struct tw_step_encoder *packets, struct pt_packet packet)
{
	struct tw_buffer *bytes = &tw_vec_last(&packets->blocks)->bytes;
	uint8_t *room = tw_buffer_room(bytes, LONGEST_PACKET);
	struct pt_config config = { .size = sizeof(config), .begin = room };
	config.end = room ? room + LONGEST_PACKET : NULL;
	struct pt_encoder *encoder = room ? pt_alloc_encoder(&config) : NULL;
	int len = encoder ? pt_enc_next(encoder, &packet) : -1;
	pt_free_encoder(encoder);
	packets->failed |= len < 0;
	bytes->len += TW_MAX(len, 0);
}

static void flush_tnt(struct tw_step_encoder *packets)
{
	if (packets->tnt_bits)
		put(packets,
		    (struct pt_packet){ .type = ppt_tnt_8,
					.payload.tnt = { packets->tnt_bits, packets->tnt } });
	packets->tnt = packets->tnt_bits = 0;
}

static void put_ip(struct tw_step_encoder *packets, enum pt_packet_type type, uint64_t ip)
{
	flush_tnt(packets);
	uint64_t changed = ip ^ packets->last_ip;
	enum pt_ip_compression compression = pt_ipc_full;
	if (changed >> 16 == 0)
		compression = pt_ipc_update_16;
	else if (changed >> 32 == 0)
		compression = pt_ipc_update_32;
	else if (ip >> 47 == 0)
		compression = pt_ipc_sext_48;
	put(packets, (struct pt_packet){ .type = type, .payload.ip = { compression, ip } });
	packets->last_ip = ip;
}

static void put_tsc(struct tw_step_encoder *packets, uint64_t tsc)
{
	put(packets, (struct pt_packet){ .type = ppt_tsc, .payload.tsc.tsc = tsc });
}

static void put_mode(struct tw_step_encoder *packets)
{
	struct pt_packet_mode_exec mode =
		pt_set_exec_mode(packets->is_32bit ? ptem_32bit : ptem_64bit);
	put(packets,
	    (struct pt_packet){ .type = ppt_mode,
				.payload.mode = { .leaf = pt_mol_exec, .bits.exec = mode } });
}

static void disable(struct tw_step_encoder *packets)
{
	flush_tnt(packets);
	put(packets,
	    (struct pt_packet){ .type = ppt_tip_pgd, .payload.ip.ipc = pt_ipc_suppressed });
	packets->enabled = false;
}

void tw_step_encoder_stop(struct tw_step_encoder *packets)
{
	if (!packets->enabled)
		return;
	put_ip(packets, ppt_fup, packets->ip);
	disable(packets);
}

void tw_step_encoder_drop(struct tw_step_encoder *packets, size_t count)
{
	for (; count; count--) {
		struct tw_buffer *bytes = &packets->blocks.items[packets->first++].bytes;
		if (packets->first < packets->blocks.len)
			packets->bytes -= bytes->len;
		tw_buffer_free(bytes);
	}
	if (packets->first && packets->first * 2 >= packets->blocks.len) {
		packets->blocks.len -= packets->first;
		memmove(packets->blocks.items, packets->blocks.items + packets->first,
			packets->blocks.len * sizeof(struct tw_step_block));
		packets->first = 0;
	}
}

uint64_t tw_step_block_size(uint64_t capacity)
{
	return capacity ? TW_MIN(capacity / MIN_BLOCKS, BLOCK_BYTES) : BLOCK_BYTES;
}

size_t tw_step_encoder_excess(const struct tw_step_encoder *packets)
{
	uint64_t room = packets->capacity - tw_step_block_size(packets->capacity);
	size_t count = 0;
	for (uint64_t bytes = packets->bytes; packets->capacity && bytes > room; count++)
		bytes -= packets->blocks.items[packets->first + count].bytes.len;
	return count;
}

static bool begin_block(struct tw_step_encoder *packets, uint64_t tsc)
{
	if (!tw_vec_reserve(&packets->blocks, packets->blocks.len + 1))
		return false;
	if (packets->blocks.len) {
		flush_tnt(packets);
		packets->bytes += tw_vec_last(&packets->blocks)->bytes.len;
	}
	packets->blocks.items[packets->blocks.len++] = (struct tw_step_block){ .tsc = tsc };
	packets->last_ip = 0;
	packets->block_code_changes = packets->code_changes;
	put(packets, (struct pt_packet){ .type = ppt_psb });
	put_tsc(packets, tsc);
	if (packets->enabled) {
		put_mode(packets);
		put_ip(packets, ppt_fup, packets->ip);
	}
	put(packets, (struct pt_packet){ .type = ppt_psbend });
	return true;
}

static void enable(struct tw_step_encoder *packets, const struct tw_step *step, uint64_t tsc)
{
	packets->is_32bit = step->is_32bit;
	packets->enabled = true;
	put_tsc(packets, tsc);
	put_mode(packets);
	put_ip(packets, ppt_tip_pge, step->ip);
}

static void put_branch(struct tw_step_encoder *packets, const struct tw_step *step,
		       const struct tw_instruction *instruction)
{
	uint64_t after = step->ip + instruction->len;
	packets->ip = step->next;
	switch (instruction->kind) {
	case TW_INSN_CONDITIONAL:
		packets->tnt = packets->tnt << 1 | (step->next != after);
		packets->ip = step->next != after ? instruction->target : after;
		if (++packets->tnt_bits == TNT_BITS)
			flush_tnt(packets);
		break;
	case TW_INSN_JUMP:
	case TW_INSN_CALL:
		packets->ip = instruction->target;
		break;
	case TW_INSN_INDIRECT_JUMP:
	case TW_INSN_INDIRECT_CALL:
	case TW_INSN_RETURN:
	case TW_INSN_FAR:
		put_ip(packets, ppt_tip, step->next);
		break;
	case TW_INSN_SYSCALL:
		disable(packets);
		break;
	default:
		// If the instruction could not be decoded, the step has shown its length.
		packets->ip = instruction->len ? after : step->next;
	}
}

// Brings the flow to the start of a step.
static bool begin_step(struct tw_step_encoder *packets, const struct tw_step *step, uint64_t tsc)
{
	// If the thread is not where the last instruction led, the kernel moved it, for a signal.
	if (step->ip != packets->ip || step->is_32bit != packets->is_32bit)
		tw_step_encoder_stop(packets);
	bool has_room = packets->blocks.len && tw_vec_last(&packets->blocks)->bytes.len <
						       tw_step_block_size(packets->capacity);
	if ((!has_room || packets->code_changes != packets->block_code_changes) &&
	    !begin_block(packets, tsc)) {
		packets->failed = true;
		return false;
	}
	if (!packets->enabled)
		enable(packets, step, tsc);
	return true;
}

static void add_packets(struct tw_step_encoder *packets, const struct tw_step *step)
{
	struct tw_buffer *bytes = &tw_vec_last(&packets->blocks)->bytes;
	flush_tnt(packets);
	tw_buffer_add(bytes, step + 1, step->packet_bytes);
	packets->failed |= bytes->failed;
	packets->ip = step->next;
	packets->last_ip = UNKNOWN_IP;
}

static void overwrite_all(struct tw_step_encoder *packets)
{
	tw_step_encoder_drop(packets, packets->blocks.len - packets->first);
	packets->wrapped = true;
	packets->enabled = false;
	packets->tnt = packets->tnt_bits = 0;
}

unsigned tw_step_encoder_add(struct tw_step_encoder *packets, const struct tw_step *step,
			     uint64_t tsc)
{
	if (step->kind == TW_STEP_OVERWRITTEN) {
		overwrite_all(packets);
		return step->instructions;
	}
	if (!begin_step(packets, step, tsc))
		return 0;
	if (step->kind == TW_STEP_PACKETS) {
		add_packets(packets, step);
		return step->instructions;
	}
	struct tw_instruction instruction;
	if (!tw_instruction_decode(step->code, sizeof(step->code), step->ip,
				   step->is_32bit ? 32 : 64, &instruction))
		instruction = (struct tw_instruction){ .kind = TW_INSN_PLAIN };
	if (instruction.kind == TW_INSN_SOFT_INT) {
		// PT shows it as an interrupt that came before it.
		packets->ip = step->ip;
		tw_step_encoder_stop(packets);
		return 0;
	}
	put_branch(packets, step, &instruction);
	return 1;
}

void tw_step_encoder_free(struct tw_step_encoder *packets)
{
	tw_step_encoder_drop(packets, packets->blocks.len - packets->first);
	tw_vec_free(&packets->blocks);
}
