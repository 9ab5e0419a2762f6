import { createRequire } from "node:module";
import { setImmediate } from "node:timers/promises";
import type sortedBtree from "sorted-btree";
import { asBuffer, copyOf } from "../../../shared/bytes.js";
import { present, VerityError } from "../../../shared/errors.js";
import {
  type Backend,
  type FamilySpec,
  type KeyRange,
  type Operation,
  PAGE_ROWS,
  type Row,
  type Snapshot,
} from "./backend.js";

/** A clone shares its nodes with the original until either changes, so a snapshot costs nothing. */
type Rows = sortedBtree.default<string, Buffer>;

/** Latin-1 strings compare as their bytes do. */
const textOf = (key: Uint8Array): string => asBuffer(key).toString("latin1");
const compareText = (a: string, b: string): number => (a < b ? -1 : a === b ? 0 : 1);
/** Sorts above every Latin-1 string. */
const PAST_LAST_KEY = "\u0100";

function read(rows: Rows, keys: readonly Uint8Array[]): (Buffer | undefined)[] {
  return keys.map((key) => {
    const value = rows.get(textOf(key));
    return value && copyOf(value);
  });
}

async function* pages(rows: Rows, range: KeyRange, pageRows: number): AsyncGenerator<Row[]> {
  const to = range.to ? textOf(range.to) : PAST_LAST_KEY;
  let from = range.from ? textOf(range.from) : "";
  for (;;) {
    const page = rows.getRange(from, to, false, pageRows);
    const last = page.at(-1);
    if (!last) return;
    yield page.map(([key, value]) => ({ key: Buffer.from(key, "latin1"), value: copyOf(value) }));
    if (page.length < pageRows) return;
    from = `${last[0]}\0`;
    // As a disk would, this gives timers and sockets a turn.
    await setImmediate();
  }
}

/** A backend for tests and ephemeral nodes. Closing it loses nothing, so it can be reopened. */
export class MemoryBackend implements Backend {
  readonly persistent: boolean = false;
  readonly #specs: readonly FamilySpec[];
  readonly #families: Map<string, Rows>;

  constructor(families: readonly FamilySpec[]) {
    // Node and bundlers disagree on what an import of this CommonJS package gives.
    const { default: BTree }: typeof sortedBtree = createRequire(import.meta.url)("sorted-btree");
    this.#specs = families;
    this.#families = new Map(families.map(({ name }) => [name, new BTree(undefined, compareText)]));
  }

  async get(family: string, keys: readonly Uint8Array[]): Promise<(Buffer | undefined)[]> {
    return read(this.#family(family), keys);
  }

  scan(family: string, range: KeyRange = {}): AsyncIterable<Row[]> {
    return pages(this.#family(family).clone(), range, this.#pageRows(family));
  }

  async write(operations: readonly Operation[]): Promise<void> {
    // An unknown family is the one way to fail, so it is ruled out before anything changes.
    const families = operations.map(({ family }) => this.#family(family));
    operations.forEach((operation, at) => {
      const rows = present(families[at], "a family");
      if (operation.type === "put") rows.set(textOf(operation.key), copyOf(operation.value));
      else if (operation.type === "delete") rows.delete(textOf(operation.key));
      else rows.deleteRange(textOf(operation.from), textOf(operation.to), false);
    });
  }

  snapshot(): Snapshot {
    const clones = new Map([...this.#families].map(([name, rows]) => [name, rows.clone()]));
    const open = (name: string): Rows => {
      if (clones.size === 0) throw new VerityError("CLOSED", "the snapshot has been released");
      return present(clones.get(name), "the family");
    };
    return {
      get: async (name, keys) => read(open(name), keys),
      scan: (name, range = {}) => pages(open(name), range, this.#pageRows(name)),
      release: () => clones.clear(),
    };
  }

  async sizeBytes(family: string): Promise<number> {
    return this.#family(family).reduce((sum, [key, value]) => sum + key.length + value.length, 0);
  }

  async sync(): Promise<void> {}

  async compact(_family: string): Promise<void> {}

  async close(): Promise<void> {}

  #pageRows(family: string): number {
    return PAGE_ROWS[this.#specs.find(({ name }) => name === family)?.workload ?? "small"];
  }

  #family(name: string): Rows {
    return present(this.#families.get(name), "the family");
  }
}
