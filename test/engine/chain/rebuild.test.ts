import { expect, test, vi } from "vitest";
import { toHex } from "../../../src/shared/bytes.js";
import { State } from "../../../src/shared/ssz/containers.js";
import type { HashStateTask } from "../../../src/shared/tasks/messages.js";
import { smallChain } from "../../support/chains.js";
import { engineOf } from "../../support/engine.js";

const chain = smallChain({ slots: 2200, missedSlotRate: 0.97 });

test("a worker makes each state from a snapshot in shared memory, which is used again", async () => {
  const db = await chain.engine({ workers: 1 });
  const run = vi.spyOn(engineOf(db).pool, "run");
  const wanted = chain.blocks.filter((_, at) => at % 5 === 0);
  const states = await Promise.all(wanted.map(({ root }) => db.getState(root)));
  expect(states.map((state) => toHex(State.hashTreeRoot(State.deserialize(state!.ssz))))).toEqual(
    wanted.map(({ stateRoot }) => stateRoot),
  );
  const memory = run.mock.calls.map(([, task]) => (task as HashStateTask).snapshot.buffer);
  expect(memory).toHaveLength(wanted.length);
  expect(memory.every((buffer) => buffer instanceof SharedArrayBuffer)).toBe(true);
  const sizes = new Set(memory.map(({ byteLength }) => byteLength));
  expect(new Set(memory).size).toBe(sizes.size);
  expect(sizes.size).toBeLessThan(wanted.length);
});
