/* fast.h: the default engine, which follows the packets through a cached graph of basic blocks. */
#pragma once

#include "decoder/pt/engines/blocks.h"
#include "decoder/pt/engines/queue.h"

// One worker's caches. Null when memory runs out.
struct tw_fast *tw_fast_create(void);
void tw_fast_destroy(struct tw_fast **fast);
enum tw_halt tw_fast_run(struct tw_fast *fast, struct tw_blocks *blocks,
			 struct tw_packet_queue *queue);
