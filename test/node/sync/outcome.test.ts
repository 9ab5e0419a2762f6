import { expect, test } from "vitest";
import { decideOutcome } from "../../../src/main/node/sync/decide-outcome.js";

const CLOCK_SLOT = 10_000;
const peerAt = (slot: number, code?: string, hasSent = false) => ({
  head: { slot, root: "0xmissing" },
  lastFailure: { forward: code && { code } },
  hasSent,
});

const PEERS = {
  agrees: () => ({ ...peerAt(0), head: { root: "0xstored" } }),
  behind: () => ({ ...peerAt(0), head: { slot: 50, root: "0xstored" } }),
  silent: () => peerAt(9990, "TIMEOUT"),
  flaky: () => peerAt(9990, "SOURCE_FAILED", true),
  pruned: () => peerAt(9990, "RESOURCE_UNAVAILABLE", true),
  refusing: () => peerAt(9990, "RESOURCE_UNAVAILABLE"),
  stopped: () => peerAt(5000, "RESOURCE_UNAVAILABLE"),
  boasting: () => peerAt(9990, "NOT_FOUND", true),
  unconnected: () => peerAt(9990, "UNKNOWN_PARENT_BLOCK", true),
  future: () => peerAt(CLOCK_SLOT + 9, "TIMEOUT", true),
};

test.each([
  ["", 100, "stalled"],
  ["behind", 100, "synced"],
  ["boasting", 100, "stalled"],
  ["behind boasting unconnected future refusing", 100, "synced"],
  ["behind silent", 100, "stalled"],
  ["agrees silent silent", 100, "synced"],
  ["agrees flaky", 100, "synced"],
  ["agrees flaky flaky", 100, "stalled"],
  ["pruned", 100, "checkpoint-required"],
  ["stopped", 100, "checkpoint-required"],
  ["pruned silent", 100, "stalled"],
  ["pruned pruned silent", 100, "checkpoint-required"],
  ["pruned pruned flaky", 100, "stalled"],
  ["agrees pruned", 100, "stalled"],
  ["agrees agrees pruned", 100, "synced"],
  ["agrees pruned pruned", 100, "checkpoint-required"],
  ["agrees pruned", 9000, "synced"],
  ["agrees pruned pruned", 9000, "stalled"],
])("peers [%s] and a head at slot %i give %s", (names, headSlot, outcome) => {
  const kinds = names.split(" ").filter(Boolean) as (keyof typeof PEERS)[];
  const usable: any[] = kinds.map((kind) => PEERS[kind]());
  const atOurHead = usable.filter((_, at) => kinds[at] === "agrees");
  const chain: any = {
    clockSlot: () => CLOCK_SLOT,
    headSlot: () => headSlot,
    finalizedSlot: () => headSlot - 3,
    has: (root: string) => root === "0xstored",
  };
  expect(decideOutcome({ usable, atOurHead }, chain)).toBe(outcome);
});
