// format.js: times, counts and places as people read them.
import { UNIT } from './spans.js';

/** @typedef {import('./types.js').Unit} Unit */

/** @type {[number, string][]} */
const TIME_UNITS = [[1e12, 's'], [1e9, 'ms'], [1e6, 'µs'], [1e3, 'ns']];
const GROUPED = new Intl.NumberFormat('en-US');

/** @param {number | bigint} count */
export const showCount = count => GROUPED.format(count);

/** @param {number} count @param {string} noun */
export const showPlural = (count, noun) => `${showCount(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Marks a lower bound. @param {string} text @param {unknown} partial */
export const showBound = (text, partial) => (partial ? `≥${text}` : text);

/** @param {number} ratio */
export const showPercent = ratio => `${(100 * (ratio || 0)).toFixed(1)}%`;

/** To three digits: "1.23 µs". @param {number} time @param {Unit} unit @returns {string} */
export function showTime(time, unit) {
  if (time < 0) return `−${showTime(-time, unit)}`;
  if (unit === 'instructions') return `${showCount(Math.round(time / UNIT))} insn`;
  const rounded = Number(time.toPrecision(3));
  const [size, name] = TIME_UNITS.find(([least]) => rounded >= least) ?? [UNIT, 'ns'];
  const decimals = rounded >= 100 * size || !rounded ? 0 : rounded >= 10 * size ? 1 : 2;
  return `${(rounded / size).toFixed(decimals)} ${name}`;
}

/** What a duration is made of, as a noun. @param {Unit} unit */
export const measureOf = unit => (unit === 'ns' ? 'time' : 'instructions');

/** A count of events; an estimate if each sample stands for several.
 * @param {number} samples @param {number} period @param {unknown} partial */
export const showSampled = (samples, period, partial) =>
  showBound(`${period > 1 && !partial ? '~' : ''}${showCount(samples * period)}`, partial);

/** Nothing tells a number from a pointer, but pointers are large. @param {string} digits */
export const showRegister = digits =>
  (BigInt(digits) < 2n ** 32n ? digits : `0x${BigInt(digits).toString(16)}`);

/** For a column, whose heading says that it counts instructions.
 * @param {number} time @param {Unit} unit */
export const showBrief = (time, unit) => showTime(time, unit).replace(' insn', '');

/** With every digit, as `calls` has it: "1,234.567 ns". @param {number | bigint} time
 * @param {Unit} unit @returns {string} */
export function showExact(time, unit) {
  if (time < 0) return `−${showExact(-time, unit)}`;
  const whole = typeof time === 'bigint' ? time : BigInt(Math.round(time));
  const decimals = `.${String(whole % 1000n).padStart(3, '0')}`.replace(/\.?0+$/, '');
  return `${showCount(whole / 1000n)}${decimals} ${unit === 'ns' ? 'ns' : 'insn'}`;
}

/** A multiple of `step`, with the digits that tell it from its neighbours.
 * @param {number} time @param {number} step @param {number} largest of them @param {Unit} unit */
export function showTick(time, step, largest, unit) {
  if (unit === 'instructions') return showExact(time, unit);
  const [size, name] =
    TIME_UNITS.find(([least]) => Math.min(step * 10, largest) >= least) ?? [UNIT, 'ns'];
  return `${showCount(time / size)} ${name}`;
}

/** @param {string} path */
export const baseName = path => path.slice(path.lastIndexOf('/') + 1);

/** @param {import('./types.js').Place} place */
export const showPlace = ({ file, line }) => (file ? `${file}:${line}` : '');
