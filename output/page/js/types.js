// types.js: the shape of the JSON that the exporter writes. It has no code, so it is not embedded.
//
// Times are thousandths of the recording's unit, as everywhere in tickwise. A span is an index into
// the arrays of data.js, and `fn` one into `functions`. "Set here" means by data.js.

/**
 * @typedef {'ns' | 'instructions'} Unit
 * @typedef {{file: string, line: number}} Place
 * @typedef {'code' | 'kernel' | 'off-cpu' | 'held' | 'unknown' | 'gap'} Kind
 * @typedef {{name: string, fullName: string}} Names `fullName` is empty if it is the same
 * @typedef {Place & Names & {kind: Kind, image: string, inlined: boolean, kernel: boolean}} Fn
 *   `kernel` marks the kernel's own functions, which are of the kind 'code'
 * @typedef {Place & {fn: number, detail: string, systemCall?: string}} Site
 * @typedef {Place & {kind: string, path: string, sentence: string, extra: number}} Cause
 *
 * @typedef {object} Answer Why a trigger call was slow.
 * @property {number} slow its span
 * @property {number} typical a span, or -1
 * @property {number} compared how many calls that is the median of
 * @property {string[]} sentences
 * @property {Cause[]} causes
 *
 * @typedef {object} Wakeup The thread that ended a wait, or that took the CPU. Only the waits that
 *   were looked into have one.
 * @property {number} span of the wait
 * @property {number} tid or 0 if none was found
 * @property {string} name
 * @property {boolean} inferred
 * @property {number} via a thread that was queued between the two, or 0
 * @property {number} trackIndex or -1
 * @property {string} at on that track's clock
 * @property {number} source its innermost span at that time, or -1; set here
 * @property {number} time `at`, counted as that span's start is; set here
 *
 * @typedef {[time: number, handlerNs: number, address: string]} Sample
 *
 * @typedef {object} Track One thread in one snapshot. Its spans lie together, in order of entry.
 *   Its times are written from `lastStart`, and then moved to count from `base`, as starts do.
 * @property {number} index
 * @property {number} snapshot
 * @property {number} pid
 * @property {number} tid
 * @property {string} name
 * @property {number} spans
 * @property {boolean} baseline it only holds a typical call
 * @property {boolean} wrapped its ring buffer was full
 * @property {string} lastStart
 * @property {number} zero the start of its snapshot
 * @property {number} from the start of its trace
 * @property {number} until
 * @property {Sample[][]} samples by event
 * @property {number[]} unsampled samples may be missing from each even entry until the next
 * @property {number} first its first span; set here
 * @property {bigint} base set here
 *
 * @typedef {object} Snapshot
 * @property {number} number
 * @property {string} reason
 * @property {number} tid
 * @property {number} wallMs
 * @property {string} captured "EXPR=VALUE|EXPR=VALUE"
 * @property {string[]} args
 * @property {string} [returned]
 * @property {Track[]} tracks set here
 * @property {number} trigger a span, or -1; set here
 *
 * @typedef {object} Latency The durations of a function's whole calls.
 * @property {'trace' | 'rounded' | 'run'} basis as in enum tw_latency_basis
 * @property {number} calls
 * @property {Record<string, number>} stats "min", "p50" and so on
 * @property {number[]} edges
 * @property {number[]} counts of the calls from each edge to the next
 *
 * @typedef {object} Cost A row of `report`.
 * @property {number} fn
 * @property {number} calls
 * @property {number} self
 * @property {number} total
 * @property {boolean} partial
 * @property {number[]} samples by event
 * @property {boolean} samplesPartial
 * @property {Latency} [latency]
 *
 * @typedef {[parent: number, fn: number, calls: number, self: number, total: number,
 *   offCpu: number]} Path
 *
 * @typedef {object} Profile The sums over a summary, or over the snapshots.
 * @property {boolean} summary
 * @property {boolean} lacksStacks
 * @property {string} partial why counts and sums are lower bounds, or empty
 * @property {Cost[]} costs
 * @property {Path[]} paths parents first
 * @property {number} omittedPaths
 *
 * @typedef {object} Metadata
 * @property {string} title
 * @property {string} source
 * @property {Unit} unit
 * @property {number} maxDepth or -1
 * @property {number} minDuration
 * @property {string} [merging] says that spans were merged
 * @property {number} mergedSpans
 * @property {Profile[]} profiles
 * @property {{span: number, recorded: number, uncertain: boolean}[]} triggers
 * @property {Answer[]} answers
 * @property {Wakeup[]} wakeups
 * @property {{name: string, period: number}[]} events the first is page faults
 * @property {Track[]} tracks
 * @property {Snapshot[]} snapshots
 * @property {Fn[]} functions
 * @property {Site[]} sites
 *
 * @typedef {Metadata & {spans: import('./spans.js').Spans, counted: number}} Recording
 *   The first `counted` spans are those that were chosen; the rest are of baseline tracks.
 */
export {};
