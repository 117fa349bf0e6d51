// snapshot.js: where the page starts: at which snapshot, which part of it, and which of its calls.
import { threadLanes } from './lanes.js';
import { CUT_END, isCall } from './spans.js';
import { Viewport } from './viewport.js';

/**
 * @typedef {import('./types.js').Recording} Recording
 * @typedef {import('./types.js').Snapshot} Snapshot
 */

// How many spans lead up to a trigger that fired at an entry, in the first view of it.
const LEAD_UP = 150;

/** @type {Snapshot} stands in for one in a page of only a summary */
const NO_SNAPSHOT =
  { number: 0, reason: '', tid: 0, wallMs: 0, captured: '', args: [], tracks: [], trigger: -1 };

/** The one with the slowest trigger call, or else the first with a trigger.
 * @param {Recording} recording */
export function firstSnapshot({ snapshots, spans }) {
  /** @param {Snapshot} snapshot */
  const rank = ({ trigger }) => (trigger < 0 ? -1 : spans.callTime(trigger));
  return snapshots.reduce((best, snapshot) => (rank(snapshot) > rank(best) ? snapshot : best),
    snapshots[0] ?? NO_SNAPSHOT);
}

/** With the tail calls that follow it.
 * @param {Recording} recording @param {Viewport} view @param {number} span
 * @returns {[number, number]} */
export function timesOfCall({ spans }, view, span) {
  const [start] = view.timesOf(span);
  return [start, start + spans.tracedTime(span)];
}

/** A trigger that fired at an entry has not run yet, so it is what came before that matters.
 * @param {Recording} recording @param {Viewport} view */
export function viewTrigger(recording, view) {
  const { trigger } = view, [start, end] = timesOfCall(recording, view, trigger);
  const lead = Math.max(trigger - LEAD_UP, view.laneOf(trigger)?.first ?? 0);
  view.fit(recording.spans.flags[trigger] & CUT_END ? view.timesOf(lead)[0] : start, end);
  view.selected = trigger;
}

/** @param {Recording} recording @param {Snapshot} snapshot */
export function snapshotView(recording, snapshot) {
  const view = new Viewport(threadLanes(recording.spans, snapshot), snapshot.trigger);
  if (snapshot.trigger >= 0) viewTrigger(recording, view);
  return view;
}

/** The call that is furthest over its function's median; or else any call, or -1.
 * @param {import('./figures.js').Figures} figures @param {Viewport} view */
function mostUnusualCall({ recording, costs }, view) {
  const { spans, functions } = recording;
  const medians = Float64Array.from(functions, (_, fn) => costs.get(fn)?.latency?.stats.p50 ?? NaN);
  let best = -1, most = -Infinity;
  for (const { first, end } of view.lanes) {
    for (let span = first; span < end; span++) {
      const extra = spans.isTimed(span) ? spans.callTime(span) - medians[spans.fn[span]] : NaN;
      if (!(best < 0 || extra > most) || !isCall(recording, span)) continue;
      [best, most] = [span, Number.isNaN(extra) ? most : extra];
    }
  }
  return best;
}

/** The selected call, or the one around a selected wait; or else the trigger, or an unusual call.
 * @param {import('./figures.js').Figures} figures @param {Viewport} view */
export function callToCompare(figures, view) {
  const { recording } = figures;
  let span = view.selected;
  while (span >= 0 && !isCall(recording, span)) span = recording.spans.parent(span);
  return span >= 0 ? span : view.trigger >= 0 ? view.trigger : mostUnusualCall(figures, view);
}
