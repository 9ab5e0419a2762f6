import { expect, test } from "vitest";
import { PeerSet } from "../../../src/index.js";
import { RangeSync } from "../../../src/main/node/sync/range-sync.js";

test("a head that no search can reach ends the sync, also when it comes during backfill", async () => {
  const peers = new PeerSet();
  const report = (head: object) => peers.set({ id: "peer", status: { head } } as any);
  report({ slot: 60, root: "0xanchor" });
  const deps: any = {
    chain: {
      checkpointSlot: () => 60,
      clockSlot: () => 100,
      headSlot: () => 60,
      finalizedSlot: () => 40,
      has: (root: string) => root === "0xanchor",
      backfillRange: () => ({ from: 1, to: 60 }),
      wantedRootAt: () => "0xwanted",
      status: () => ({}),
    },
    download: async () => report({ slot: 50, root: "0xbelow the anchor" }),
    importChunks: (source: any) => source.read().then(() => ({})),
  };
  const settings = { backfill: true, timeoutMs: 1000, aheadBytes: 2 ** 27 };
  const signal = AbortSignal.timeout(60_000);
  const { outcome, faults } = await new RangeSync(deps, peers, { ...settings, signal }).run();
  expect(outcome).toBe("stalled");
  expect(faults).toContainEqual(expect.objectContaining({ code: "UNKNOWN_PARENT_BLOCK" }));
});
