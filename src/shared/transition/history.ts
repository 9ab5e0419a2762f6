import {
  type BlockRef,
  ROOT_BYTES,
  type Root,
  readRoot,
  rootBytes,
  writeRoot,
  ZERO_ROOT,
} from "../bytes.js";
import { extendFrontier, type Frontier, frontierOf } from "../merkle/incremental-root.js";

const PAGE_SLOTS = 1024;
const PAGE_BYTES = PAGE_SLOTS * ROOT_BYTES;
const EMPTY_PAGE = Buffer.alloc(PAGE_BYTES);

/** The older part of a history, as bytes. */
interface HistoryPages {
  readonly slots: number;
  /** All but the last are full. */
  readonly pages: readonly Buffer[];
  readonly sizeBytes: number;
}

/** A block above the settled slots. All such blocks of a history lie in one page. */
interface RecentBlock extends BlockRef {
  readonly previous: RecentBlock | undefined;
}

const pageOf = (slot: number): number => Math.floor(slot / PAGE_SLOTS);

/** The history's bytes: its full pages, and one page with everything after them. */
function fillPage(
  { slots, pages }: HistoryPages,
  newest: RecentBlock | undefined,
  size: number,
): Buffer[] {
  const page = Buffer.alloc(size);
  pages[pageOf(slots)]?.copy(page);
  for (let link = newest; link; link = link.previous) {
    writeRoot(page, (link.slot % PAGE_SLOTS) * ROOT_BYTES, link.root);
  }
  return [...pages.slice(0, pageOf(slots)), page];
}

/** An immutable `historical_block_hashes`, whose pages are shared by the states of all branches. */
export class History {
  readonly length: number;
  readonly frontier: Frontier;
  readonly #settled: HistoryPages;
  readonly #newest: RecentBlock | undefined;

  private constructor(
    settled: HistoryPages,
    newest: RecentBlock | undefined,
    length: number,
    frontier: Frontier,
  ) {
    this.#settled = settled;
    this.#newest = newest;
    this.length = length;
    this.frontier = frontier;
  }

  static of(bytes: Buffer, frontier: Frontier = frontierOf(bytes)): History {
    const slots = bytes.length / ROOT_BYTES;
    const pages = Array.from({ length: Math.ceil(slots / PAGE_SLOTS) }, (_, page) =>
      bytes.subarray(page * PAGE_BYTES, (page + 1) * PAGE_BYTES),
    );
    return new History({ slots, pages, sizeBytes: bytes.length }, undefined, slots, frontier);
  }

  /** The bytes that this history keeps alive, whether or not others share them. */
  get sizeBytes(): number {
    return this.#settled.sizeBytes;
  }

  /** Appends `root`, then a zero root for each empty slot. */
  extend(root: Root, emptySlots: number): History {
    const length = this.length + 1 + emptySlots;
    const link: RecentBlock = { slot: this.length, root, previous: this.#newest };
    const frontier = extendFrontier(this.frontier, this.length, root, length);
    if (pageOf(length) === pageOf(this.length)) {
      return new History(this.#settled, link, length, frontier);
    }
    const pages = fillPage(this.#settled, link, PAGE_BYTES);
    while (pages.length < pageOf(length)) pages.push(EMPTY_PAGE);
    const slots = pages.length * PAGE_SLOTS;
    const sizeBytes = this.sizeBytes + PAGE_BYTES;
    return new History({ slots, pages, sizeBytes }, undefined, length, frontier);
  }

  /** The zero root for an empty slot, or for one past the end. */
  rootAt(slot: number): Root {
    const page = slot < this.#settled.slots && this.#settled.pages[pageOf(slot)];
    if (page) return readRoot(page, (slot % PAGE_SLOTS) * ROOT_BYTES);
    let link = this.#newest;
    while (link && link.slot > slot) link = link.previous;
    return link?.slot === slot ? link.root : ZERO_ROOT;
  }

  /** Whether the history reaches `slot`, and has no block there. */
  isEmptyAt(slot: number): boolean {
    const page = slot < this.#settled.slots && this.#settled.pages[pageOf(slot)];
    if (!page) return slot < this.length && this.rootAt(slot) === ZERO_ROOT;
    const start = (slot % PAGE_SLOTS) * ROOT_BYTES;
    for (let at = start; at < start + ROOT_BYTES; at++) if (page[at] !== 0) return false;
    return true;
  }

  /** Those of `wanted` that lie in the slots above `after`, up to and including `last`. */
  findBetween(wanted: readonly Root[], after: number, last: number): Set<Root> {
    const roots = new Set<Root>();
    for (let link = this.#newest; link && link.slot > after; link = link.previous) {
      if (link.slot <= last) roots.add(link.root);
    }
    // After a stall these may be days of slots, so only a root that starts right is read whole.
    const starts = new Set(wanted.map((root) => rootBytes(root).readInt32LE(0)));
    const { slots, pages } = this.#settled;
    for (let slot = after + 1; slot <= last && slot < slots; slot++) {
      const page = pages[pageOf(slot)] ?? EMPTY_PAGE;
      if (starts.has(page.readInt32LE((slot % PAGE_SLOTS) * ROOT_BYTES)))
        roots.add(this.rootAt(slot));
    }
    return new Set(wanted.filter((root) => roots.has(root)));
  }

  /** The history's bytes, in pieces that other histories share. */
  pages(): readonly Buffer[] {
    return fillPage(this.#settled, this.#newest, (this.length % PAGE_SLOTS) * ROOT_BYTES);
  }

  toBytes(): Buffer {
    return Buffer.concat(this.pages());
  }
}
