import { expect, test } from "vitest";
import {
  type Priority,
  PrioritySemaphore,
} from "../../../src/main/engine/pool/priority-semaphore.js";

/** The order in which these get one turn that is taken at first. */
async function orderOf(priorities: Priority[]) {
  const turns = new PrioritySemaphore(1);
  await turns.take("background");
  const order: Priority[] = [];
  const all = priorities.map(async (priority) => {
    await turns.take(priority);
    order.push(priority);
    turns.release();
  });
  turns.release();
  await Promise.all(all);
  return order;
}

test("blocks go before aggregates, those before votes, and those before the rest", async () => {
  const order: Priority[] = ["block", "aggregate", "vote", "background"];
  expect(await orderOf(order.toReversed())).toEqual(order);
});

test("no line starves", async () => {
  const order = await orderOf(["background", ...Array<Priority>(100).fill("vote")]);
  expect(order.indexOf("background")).toBe(16);
});

test("an abort drops its waiters at once, and takes no turn with it", async () => {
  const turns = new PrioritySemaphore(1);
  const stop = new AbortController();
  await turns.take("vote");
  const [dropped, kept] = [turns.take("block", stop.signal), turns.take("vote")];
  stop.abort();
  await expect(dropped).rejects.toMatchObject({ code: "ABORTED" });
  turns.release();
  await expect(kept).resolves.toBe(turns);
});
