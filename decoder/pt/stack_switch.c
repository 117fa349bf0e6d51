#include "decoder/pt/stack_switch.h"

#include "decoder/pt/engines/blocks.h"
#include "image/image.h"
#include "image/instruction.h"

#include <string.h>

enum { CALL_BYTES = 5 };

static bool begins_function(const struct tw_view *view, uint64_t address, const char *prefix)
{
	struct tw_location at = tw_view_locate(view, address);
	uint32_t count, index = at.image ? tw_image_symbol_at(at.image, at.address) : TW_NO_SYMBOL;
	if (index == TW_NO_SYMBOL)
		return false;
	const struct tw_symbol *symbol = &tw_image_symbols(at.image, &count)[index];
	return symbol->address == at.address && symbol->name &&
	       !strncmp(symbol->name, prefix, strlen(prefix));
}

bool tw_packet_switches_stack(const struct tw_view *kernel, const struct tw_packet *packet)
{
	if (packet->kind != TW_PACKET_TIP)
		return false;
	size_t len;
	uint64_t site = packet->ip - CALL_BYTES;
	const uint8_t *code = tw_code_at(kernel, site, &len);
	struct tw_instruction call;
	return begins_function(kernel, packet->ip, "ret_from_fork") ||
	       (code && tw_instruction_decode(code, len, site, 64, &call) &&
		call.kind == TW_INSN_CALL &&
		begins_function(kernel, call.target, "__switch_to_asm"));
}
