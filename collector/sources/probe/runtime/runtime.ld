/* The runtime is bare code that works at any address, so it can have no writable data. */
SECTIONS
{
	.text 0 : { *(.head) *(.text .text.* .rodata .rodata.*) }
	.data : { *(.data .data.* .bss .bss.* .got) }
	ASSERT(SIZEOF(.data) == 0, "the runtime must have no data")
	/DISCARD/ : { *(*) }
}
