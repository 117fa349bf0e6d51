/* registers.h: the registers that carry a call's values in the System V ABI for x86-64. */
#pragma once

enum tw_call_register {
	TW_CALL_ARGS = 6,           // 0 to 5 are RDI, RSI, RDX, RCX, R8 and R9 at the entry
	TW_CALL_RET = TW_CALL_ARGS, // RAX at the return
	TW_CALL_SP,                 // RSP at the entry, where the return address is
	TW_CALL_REGISTERS,
	TW_CALL_NO_REGISTER = TW_CALL_REGISTERS,
};
