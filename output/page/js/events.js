// events.js: what the kernel reported: samples such as page faults, and who woke a thread.
import { nearView, xOf } from './marks.js';
import { bisect } from './spans.js';

/**
 * @typedef {import('./painter.js').Scene} Scene
 * @typedef {import('./lanes.js').Lane} Lane
 * @typedef {import('./types.js').Sample} Sample
 * @typedef {{time: number, y: number}} Point
 */

const TICK = 6, ARROWHEAD = 7; // pixels

/** @param {Sample[]} samples @param {number} time */
const firstSampleFrom = (samples, time) => bisect(0, samples.length, i => samples[i][0] >= time);

/** How many samples of each event a time holds, and whether some may be missing.
 * @param {import('./types.js').Track} track @param {number} start @param {number} end */
export function samplesBetween({ samples, unsampled }, start, end) {
  return {
    counts: samples.map(each => firstSampleFrom(each, end) - firstSampleFrom(each, start)),
    partial: unsampled.some((from, i) => i % 2 === 0 && from < end && !(unsampled[i + 1] <= start)),
  };
}

/** The index of a lane's first sample from a time on the ruler.
 * @param {Lane} lane @param {Sample[]} samples @param {number} time */
function seekSample(lane, samples, time) {
  return firstSampleFrom(samples, Math.max(time, lane.from) / lane.magnified + lane.zero);
}

/** @param {Lane} lane @param {number} time @param {number} reach */
export function sampleNear(lane, time, reach) {
  for (const [event, samples] of lane.track?.samples.entries() ?? []) {
    const sample = samples[seekSample(lane, samples, time - reach)];
    if (sample && lane.place(sample[0]) <= Math.min(time + reach, lane.until)) {
      return { event, sample };
    }
  }
  return undefined;
}

/** Page faults have a colour of their own. @param {import('./theme.js').Theme} theme
 * @param {number} event */
export const colourOfEvent = (theme, event) => (event ? theme.accent : theme.event);

/** A tick for each, under the lane's heading. @param {Scene} scene @param {Lane} lane
 * @param {number} bottom of the heading */
export function drawSamples(scene, lane, bottom) {
  const last = Math.min(scene.from + scene.width / scene.scale, lane.until);
  lane.track?.samples.forEach((samples, event) => {
    scene.context.fillStyle = colourOfEvent(scene.theme, event);
    for (let at = seekSample(lane, samples, scene.from); at < samples.length;) {
      const time = lane.place(samples[at][0]), x = Math.floor(xOf(scene, time));
      if (time > last) break;
      scene.context.fillRect(x, bottom - TICK, 2, TICK - 1);
      at = Math.max(at + 1, seekSample(lane, samples, scene.from + (x + 2) / scene.scale));
    }
  });
}

/** @param {CanvasRenderingContext2D} context @param {number[]} tail @param {number[]} head
 * @param {boolean} dashed */
export function strokeArrow(context, [x0, y0], [x1, y1], dashed) {
  context.lineWidth = 1.5;
  context.setLineDash(dashed ? [4, 3] : []);
  context.beginPath();
  context.moveTo(x0, y0);
  context.lineTo(x1, y1);
  context.stroke();
  context.setLineDash([]);
  const angle = Math.atan2(y1 - y0, x1 - x0);
  context.beginPath();
  context.moveTo(x1, y1);
  for (const turn of [-0.5, 0.5]) {
    const side = angle + turn;
    context.lineTo(x1 - ARROWHEAD * Math.cos(side), y1 - ARROWHEAD * Math.sin(side));
  }
  context.fill();
}

/** @param {Scene} scene @param {Point} from @param {Point} to
 * @param {boolean} inferred then it is dashed */
export function drawArrow(scene, from, to, inferred) {
  const { context, theme, width } = scene;
  const [tail, head] = [from, to].map(({ time, y }) => [nearView(scene, xOf(scene, time)), y]);
  if (Math.max(tail[0], head[0]) < 0 || Math.min(tail[0], head[0]) > width) return;
  context.strokeStyle = context.fillStyle = theme.ink;
  context.fillRect(tail[0] - 2, tail[1] - 2, 4, 4);
  strokeArrow(context, tail, head, inferred);
}
