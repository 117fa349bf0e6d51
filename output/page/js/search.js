// search.js: finds functions by a part of their name, and steps through their calls.
import { bisect } from './data.js';
import { byId } from './dom.js';
import { showCount } from './format.js';

export class Search {
  /**
   * @param {import('./data.js').Recording} recording
   * @param {(matches: Uint8Array | null) => void} onChange gets the functions that match
   * @param {(backwards: boolean) => void} onStep
   */
  constructor(recording, onChange, onStep) {
    this.recording = recording;
    this.onChange = onChange;
    this.input = /** @type {HTMLInputElement} */ (byId('search'));
    this.names = recording.functions.map(fn => `${fn.name}\n${fn.fullName}`.toLowerCase());
    /** @type {number[]} spans, in the page's order */
    this.found = [];
    this.input.addEventListener('input', () => this.update());
    this.input.addEventListener('keydown', event => {
      if (event.key === 'Enter') onStep(event.shiftKey);
    });
  }

  update() {
    const wanted = this.input.value.trim().toLowerCase();
    const { spans: { fn }, counted } = this.recording;
    const matches =
      wanted ? Uint8Array.from(this.names, name => Number(name.includes(wanted))) : null;
    this.found = [];
    for (let i = 0; matches && i < counted; i++) if (matches[fn[i]]) this.found.push(i);
    byId('found').textContent = matches ? `${showCount(this.found.length)} found` : '';
    this.onChange(matches);
  }

  clear() {
    this.input.value = '';
    this.update();
  }

  /** The call found next after a span, or before it; -1 if there is none at all.
   * @param {number} span @param {boolean} backwards */
  step(span, backwards) {
    const { found } = this, count = found.length;
    if (!count) return -1;
    const after = bisect(0, count, i => (backwards ? found[i] >= span : found[i] > span));
    const at = (after + (backwards ? count - 1 : 0)) % count;
    byId('found').textContent = `${showCount(at + 1)} of ${showCount(count)}`;
    return found[at];
  }
}
