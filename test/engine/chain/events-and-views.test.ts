import { describe, expect, test } from "vitest";
import { silentLogger } from "../../support/logger.js";
import {
  a1,
  a2,
  a3,
  child,
  g,
  justify,
  ref,
  rejectedAs,
  startNode,
} from "../../support/test-node.js";

const b4 = child(a1, 4);
const b5 = child(b4, 5, justify(g, b4));

describe.each([0, 2])("with %i workers", (workers) => {
  test("events come in the order of their causes, once readers see the commit", async () => {
    const { db, add } = await startNode(5, { workers });
    await add(a1, a2, a3);
    const seen: unknown[] = [];
    for (const name of ["block", "reorg", "head", "finalized"] as const)
      db.on(name, (detail) => seen.push([name, detail, db.status().head.slot]));
    await add(b4, b5, b5);
    expect(seen).toEqual([
      ["block", { ...ref(b4), parentRoot: a1.root }, 3],
      ["block", { ...ref(b5), parentRoot: b4.root }, 5],
      ["reorg", { from: ref(a3), to: ref(b5), commonAncestor: ref(a1), depth: 2 }, 5],
      ["head", ref(b5), 5],
      ["finalized", ref(g), 5],
    ]);
  });

  test("a listener that throws or rejects hurts neither the writer nor the next listener", async () => {
    const logged: string[] = [];
    const logger = { ...silentLogger, error: (message: string) => void logged.push(message) };
    const { db, add } = await startNode(3, { workers, logger });
    const reads: Promise<unknown>[] = [];
    db.on("block", () => JSON.parse("{"));
    db.on("block", () => Promise.reject(new Error("later")));
    const remove = db.on("block", ({ root }) => reads.push(db.getHeader(root)));
    await add(a1, a2);
    remove();
    await add(a3);
    expect(await Promise.all(reads)).toMatchObject([ref(a1), ref(a2)]);
    expect(logged).toHaveLength(6);
    expect(db.status().head).toEqual(ref(a3));
  });

  test("a view keeps its commit through a reorg, until it is closed", async () => {
    const { db, add } = await startNode(5, { workers });
    await add(a1, a2, a3);
    const view = db.openView();
    const readAll = () =>
      Promise.all([
        view.status(),
        view.getCanonicalBlocks(0, 9),
        view.getForkChoiceTree(0),
        view.getHeader(3),
        view.getState("head").then((state) => state?.root),
        view.getBlock(b5.root),
        view.getState(b5.stateRoot),
      ]);
    const before = await readAll();
    await add(b4, b5);
    expect(await db.getHeader(3)).toBeUndefined();
    expect(await readAll()).toEqual(before);
    expect(before.slice(3)).toMatchObject([
      { canonical: true },
      a3.stateRoot,
      undefined,
      undefined,
    ]);
    view.close();
    await expect(view.getHeader(3)).rejects.toMatchObject(rejectedAs("CLOSED"));
  });
});
