// theme.js: the colours and textures of the canvas. Plain colour is only ever measured code.
import { contextOf, element } from './dom.js';

/**
 * @typedef {import('./types.js').Fn} Fn
 * @typedef {Exclude<Fn['kind'], 'code'> | 'preempted' | 'merged' | 'untraced'} Textured
 */

// Red and grey are kept for gaps and for time outside the program. Kernel code is nearly grey.
const HUES = [55, 75, 95, 118, 142, 165, 188, 210, 232, 254, 276, 298, 320, 342];
const KERNEL_HUES = [70, 160, 250, 320];
const TILE = 6;

/** @type {Record<Textured, number[][]>} the lines of a tile, as x, y, x, y */
const TEXTURES = {
  'kernel': [[0, 6, 6, 0]],
  'gap': [[0, 0, 6, 6]],
  'off-cpu': [[1, 1.5, 2, 1.5], [4, 4.5, 5, 4.5]],
  'preempted': [[0.5, 1.5, 2.5, 1.5], [3.5, 4.5, 5.5, 4.5]],
  'merged': [[0.5, 0, 0.5, 6], [3.5, 0, 3.5, 6]],
  'untraced': [[0, 6, 6, 0], [0, 0, 6, 6]],
  'held': [[0, 2.5, 6, 2.5]],
  'unknown': [[0, 6, 6, 0], [0, 0, 6, 6]],
};

/** The same name has the same colour in every page. @param {string} name */
function hashName(name) {
  let hash = 2166136261;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 16777619);
  return hash >>> 9;
}

/** Each colour as the bytes of a pixel, with no alpha. @param {string[]} colours */
function pixelsOf(colours) {
  const context = contextOf(element('canvas', {}), colours.length, 1);
  Object.assign(context.canvas, { width: colours.length, height: 1 });
  colours.forEach((colour, x) => {
    context.fillStyle = colour;
    context.fillRect(x, 0, 1, 1);
  });
  const { data } = context.getImageData(0, 0, colours.length, 1);
  return new Uint32Array(data.buffer).map(pixel => pixel & 0xffffff);
}

/** @param {number[][]} lines @param {string} colour */
function texture(lines, colour) {
  const context = contextOf(element('canvas', {}), TILE, TILE);
  context.strokeStyle = colour;
  for (const [x0, y0, x1, y1] of lines) {
    context.moveTo(x0, y0);
    context.lineTo(x1, y1);
  }
  context.stroke();
  const pattern = /** @type {CanvasPattern} */ (context.createPattern(context.canvas, 'repeat'));
  pattern.setTransform(new DOMMatrix().scale(1 / devicePixelRatio));
  return pattern;
}

const THEME_KEY = 'tickwise-theme';

/** The user's last choice, or else the system's. A browser may refuse a page any storage. */
export function prefersDark() {
  let chosen = null;
  try {
    chosen = localStorage.getItem(THEME_KEY);
  } catch { /* There is no choice, then. */ }
  return chosen ? chosen === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
}

/** @param {boolean} dark */
export function rememberTheme(dark) {
  try {
    localStorage.setItem(THEME_KEY, dark ? 'dark' : 'light');
  } catch { /* It lasts until the page is closed, then. */ }
}

export class Theme {
  /** Applies a theme to the document, and reads it back. @param {Fn[]} functions
   * @param {boolean} dark */
  constructor(functions, dark) {
    document.documentElement.dataset.theme = dark ? 'dark' : 'light';
    const style = getComputedStyle(document.documentElement);
    /** @param {string} name */
    const read = name => style.getPropertyValue(`--${name}`);
    this.dark = dark;
    this.back = read('back');
    this.panel = read('panel');
    this.line = read('line');
    this.grid = read('grid');
    this.ink = read('ink');
    this.faint = read('faint');
    this.accent = read('accent');
    this.trigger = read('trigger');
    this.gap = read('gap');
    this.event = read('event');
    this.sans = `11px ${read('sans')}`;
    this.mono = `11px ${read('mono')}`;

    const shades = dark ? ['50% 0.085', '43% 0.075'] : ['87% 0.075', '80% 0.095'];
    const code = shades.flatMap(shade => HUES.map(hue => `oklch(${shade} ${hue})`));
    const greys = (dark ? ['46% 0.018', '39% 0.018'] : ['86% 0.018', '79% 0.018'])
      .flatMap(shade => KERNEL_HUES.map(hue => `oklch(${shade} ${hue})`));
    const palette = [...code, ...greys, read('outside'), this.grid], pixels = pixelsOf(palette);
    /** @param {Fn} fn */
    const pick = ({ kind, name, kernel }) => {
      if (kind !== 'code') return palette.length - (kind === 'gap' || kind === 'off-cpu' ? 1 : 2);
      return kernel ? code.length + hashName(name) % greys.length : hashName(name) % code.length;
    };
    const picks = functions.map(pick);
    /** By function, for CSS. */
    this.colours = picks.map(index => palette[index]);
    /** By function, for an image. */
    this.pixels = Uint32Array.from(picks, index => pixels[index]);
    /** @type {Record<string, CanvasPattern>} */
    this.textures = {};
    /** @type {Record<string, string>} */
    const inks = { gap: this.gap, preempted: this.trigger, merged: this.back, untraced: this.grid };
    for (const [kind, lines] of Object.entries(TEXTURES)) {
      this.textures[kind] = texture(lines, inks[kind] ?? read('hatch'));
    }
  }

  /** A small square of a function's colour. @param {number} fn */
  swatch(fn) {
    const made = element('span', { class: 'swatch' });
    made.style.background = this.colours[fn];
    return made;
  }
}
