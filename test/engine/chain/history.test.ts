import fc from "fast-check";
import { expect, test } from "vitest";
import { type BlockRef, type Root, readRoot, toHex, ZERO_ROOT } from "../../../src/shared/bytes.js";
import { frontierOf, historyNode } from "../../../src/shared/merkle/incremental-root.js";
import { rootOf } from "../../../src/shared/merkle/roots.js";
import { History } from "../../../src/shared/transition/history.js";

const gaps = fc.oneof(fc.nat(2), fc.integer({ min: 1021, max: 1025 }), fc.nat(3000));

test("a history reads as its plain bytes do, across pages and gaps", () => {
  const property = fc.property(gaps, fc.array(gaps, { maxLength: 8 }), (start, steps) => {
    let bytes = Buffer.alloc(32 * start, "a root of the first state");
    let history = History.of(bytes);
    const slots = [0, start];
    const added: BlockRef[] = [];
    for (const [at, emptySlots] of steps.entries()) {
      const root = Buffer.alloc(32, at + 1);
      slots.push(history.length - 1, history.length, history.length + 1);
      added.push({ slot: history.length, root: toHex(root) });
      history = history.extend(toHex(root), emptySlots);
      bytes = Buffer.concat([bytes, root, Buffer.alloc(32 * emptySlots)]);
    }
    const plain = (slot: number): Root =>
      slot < history.length ? readRoot(bytes, 32 * slot) : ZERO_ROOT;
    expect(history.toBytes().equals(bytes)).toBe(true);
    for (const slot of slots.filter((at) => at >= 0)) {
      expect(history.rootAt(slot)).toBe(plain(slot));
    }
    for (const { slot, root } of added) {
      const isFound = (after: number, last: number) =>
        history.findBetween([root], after, last).has(root);
      const ranges = [isFound(-1, slot - 1), isFound(slot - 1, slot), isFound(slot, 2 ** 18)];
      expect(ranges).toEqual([false, true, false]);
    }
    const rootWith = (frontier: Uint8Array) =>
      rootOf((batch) => historyNode(batch, frontier, history.length));
    expect(rootWith(history.frontier)).toBe(rootWith(frontierOf(bytes)));
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test("a jump over empty slots takes one page of memory", () => {
  const history = History.of(Buffer.alloc(0)).extend(toHex(Buffer.alloc(32, 1)), 250_000);
  expect(new Set(history.pages()).size).toBe(3);
  expect(history.sizeBytes).toBe(32 * 1024);
});
