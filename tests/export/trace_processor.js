// Runs Perfetto's own trace processor, which is built for a browser's worker, under Node.
//
// usage: node trace_processor.js FOLDER
// FOLDER holds engine_bundle.js and trace_processor.wasm. Each line of input is
// {"trace": PATH, "queries": [SQL...]}, and is answered by a line with the rows of each query.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { runInThisContext } from 'node:vm';

// The numbers of Perfetto's trace_processor.proto.
const APPEND = 1, FINALIZE = 2, QUERY = 3, RESET = 11;
const RPC = { seq: 1, request: 2, fatal: 5, data: 101, query: 103, appended: 201, result: 203 };
const RESULT = { column: 1, error: 2, batch: 3 };
const BATCH = { types: 1, integers: 2, reals: 3, strings: 5 };
const INTEGER = 2, REAL = 3, STRING = 4;

function varint(value) {
  return value < 128 ? [value] : [value & 127 | 128, ...varint(value >>> 7)];
}

function field(number, value) {
  if (typeof value === 'number') return Buffer.from([...varint(number << 3), ...varint(value)]);
  return Buffer.concat([Buffer.from([...varint(number << 3 | 2), ...varint(value.length)]), value]);
}

class Reader {
  constructor(bytes = Buffer.alloc(0)) {
    Object.assign(this, { bytes, at: 0 });
  }

  varint() {
    for (let value = 0n, shift = 0n; ; shift += 7n) {
      const byte = this.bytes[this.at++];
      value |= BigInt(byte & 127) << shift;
      if (byte < 128) return Number(BigInt.asIntN(64, value));
    }
  }

  take(length) {
    return this.bytes.subarray(this.at, this.at += length);
  }
}

// A message, as a function from a field's number to its values.
function parse(bytes) {
  const reader = new Reader(bytes), fields = [];
  while (reader.at < reader.bytes.length) {
    const key = reader.varint(), wire = key & 7;
    const value = wire === 0 ? reader.varint() : reader.take(wire === 1 ? 8 : reader.varint());
    (fields[key >> 3] ??= []).push(value);
  }
  return number => fields[number] ?? [];
}

function cellsOf(batch) {
  const [integers, reals] = [BATCH.integers, BATCH.reals].map(each => new Reader(batch(each)[0]));
  const strings = String(batch(BATCH.strings)[0]).split('\0').values();
  const next = {
    [INTEGER]: () => integers.varint(),
    [REAL]: () => reals.take(8).readDoubleLE(),
    [STRING]: () => strings.next().value,
  };
  return [...batch(BATCH.types)[0] ?? []].map(type => next[type]?.() ?? null);
}

// Gives a function that sends one request, and returns the messages of its reply.
async function startEngine(folder) {
  globalThis.self = Object.assign(globalThis, {
    location: { href: '' },
    importScripts() {},
    XMLHttpRequest: class {
      open(_, name) {
        this.response = readFileSync(join(folder, name));
      }

      send() {}
    },
  });
  runInThisContext(readFileSync(join(folder, 'engine_bundle.js'), 'utf8'));
  await new Promise(resolve => setTimeout(resolve));
  const replies = [], port = { postMessage: bytes => replies.push(bytes) };
  globalThis.onmessage({ data: port });
  let seq = 0;
  return (method, ...fields) => {
    const request = Buffer.concat([field(RPC.seq, seq++), field(RPC.request, method), ...fields]);
    port.onmessage({ data: field(1, request) });
    return parse(Buffer.concat(replies.splice(0)))(1).map(parse);
  };
}

function failOn(errors) {
  if (errors.some(error => error.length)) throw new Error(errors.join());
}

function query(send, sql) {
  const replies = send(QUERY, field(RPC.query, field(1, Buffer.from(sql))));
  const results = replies.flatMap(reply => reply(RPC.result)).map(parse);
  failOn(results.flatMap(result => result(RESULT.error)));
  const width = results[0](RESULT.column).length;
  const cells = results.flatMap(result => result(RESULT.batch)).map(parse).flatMap(cellsOf);
  return Array.from({ length: cells.length / width },
    (_, row) => cells.slice(row * width, (row + 1) * width));
}

console.log = console.error;
const engine = await startEngine(process.argv[2]);
for await (const line of createInterface({ input: process.stdin })) {
  const { trace, queries } = JSON.parse(line);
  engine(RESET);
  const [reply] = engine(APPEND, field(RPC.data, readFileSync(trace)));
  failOn([...reply(RPC.fatal), ...parse(reply(RPC.appended)[0])(RESULT.error)]);
  engine(FINALIZE);
  process.stdout.write(`${JSON.stringify(queries.map(sql => query(engine, sql)))}\n`);
}
