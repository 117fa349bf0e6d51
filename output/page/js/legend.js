// legend.js: explains each mark that the recording needs.
import { byId, contextOf, element } from './dom.js';
import { colourOfEvent, strokeArrow } from './events.js';
import { drawCutEdge, drawDottedEdge, drawInlinedBar } from './painter.js';
import { CUT, END_ESTIMATED, START_ESTIMATED } from './spans.js';

/**
 * @typedef {import('./types.js').Recording} Recording
 * @typedef {import('./theme.js').Theme} Theme
 * @typedef {(context: CanvasRenderingContext2D) => void} Stroke
 * @typedef {[label: string, isNeeded: unknown, ...strokes: Stroke[]]} Key
 */

const KEY_WIDTH = 22, KEY_HEIGHT = 12;
const KEYS_BESIDE_HINT = 8; // more leave no room for it

/** @param {string | CanvasPattern | CanvasGradient} style @param {Stroke} [stroke]
 * @returns {Stroke} which fills the whole key by default */
const inStyle = (style, stroke) => context => {
  context.fillStyle = context.strokeStyle = style;
  if (stroke) stroke(context);
  else context.fillRect(0, 0, KEY_WIDTH, KEY_HEIGHT);
};

/** @param {Recording} recording @param {Theme} theme @returns {Key[]} */
function keysOfCode({ functions, spans, snapshots, mergedSpans }, theme) {
  const own = functions.findIndex(each => each.kind === 'code' && !each.kernel);
  const kernel = functions.findIndex(each => each.kernel);
  const colour = theme.colours[own] ?? theme.accent;
  const code = inStyle(colour);
  const fade = contextOf(element('canvas', {}), 1, 1).createLinearGradient(-3, 0, 16, 0);
  fade.addColorStop(0, theme.back);
  fade.addColorStop(1, colour);
  let flags = 0;
  for (let i = 0; i < spans.count; i++) flags |= spans.flags[i];
  return [
    ['measured code', true, code],
    ['kernel code', kernel >= 0, inStyle(theme.colours[kernel])],
    ['inlined', functions.some(each => each.inlined), code,
      inStyle(theme.faint, context => drawInlinedBar(context, 0, 0, KEY_WIDTH))],
    ['trigger call', snapshots.some(each => each.trigger >= 0), inStyle(theme.trigger),
      inStyle(colour, context => context.fillRect(2, 2, KEY_WIDTH - 4, KEY_HEIGHT - 4))],
    ['estimated edge', flags & (START_ESTIMATED | END_ESTIMATED), inStyle(fade),
      inStyle(theme.faint, context => drawDottedEdge(context, 0, 0, KEY_HEIGHT))],
    ['goes on beyond the trace', flags & CUT, code,
      inStyle(theme.back, context => drawCutEdge(context, KEY_WIDTH, 0, KEY_HEIGHT, -5))],
    ['merged calls', mergedSpans, code, inStyle(theme.textures.merged)],
  ];
}

/** @param {Recording} recording @param {Theme} theme @returns {Key[]} */
function keysOfTheRest({ functions, sites, snapshots, tracks, events, wakeups }, theme) {
  /** @param {string} label @param {string} kind @param {string} texture @returns {Key} */
  const outside = (label, kind, texture = kind) => {
    const fn = functions.findIndex(each => each.kind === kind);
    const needed = texture === kind ? fn >= 0 : sites.some(site => site.detail === texture);
    return [label, needed, inStyle(theme.colours[fn]), inStyle(theme.textures[texture])];
  };
  /** @param {boolean} inferred @returns {Key} */
  const arrow = inferred => [inferred ? 'likely woke' : 'woke',
    wakeups.some(each => each.source >= 0 && each.inferred === inferred),
    inStyle(theme.ink, context => strokeArrow(context, [0, 6], [KEY_WIDTH, 6], inferred))];
  return [
    outside('in the kernel', 'kernel'),
    outside('off CPU', 'off-cpu'),
    outside('preempted', 'off-cpu', 'preempted'),
    outside('held by tickwise', 'held'),
    outside('unknown code', 'unknown'),
    outside('gap', 'gap'),
    ['no trace', snapshots.length, inStyle(theme.textures.untraced)],
    ...events.map(({ name }, event) => /** @type {Key} */ ([name,
      tracks.some(track => track.samples[event]?.length),
      inStyle(colourOfEvent(theme, event), context => context.fillRect(16, 3, 2, 6))])),
    arrow(false),
    arrow(true),
  ];
}

/** @param {Recording} recording @param {Theme} theme */
export function showLegend(recording, theme) {
  const keys = [...keysOfCode(recording, theme), ...keysOfTheRest(recording, theme)]
    .filter(key => key[1]);
  byId('legend').replaceChildren(...keys.map(([label, , ...strokes]) => {
    const context = contextOf(element('canvas', {}), KEY_WIDTH, KEY_HEIGHT);
    for (const stroke of strokes) stroke(context);
    return element('li', {}, context.canvas, label);
  }));
  if (keys.length > KEYS_BESIDE_HINT) return;
  byId('legend').append(
    element('li', { class: 'hint' }, 'wheel to zoom · Shift-drag to pan · drag to measure'));
}
