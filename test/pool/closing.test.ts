import { Piscina } from "piscina";
import { expect, test, vi } from "vitest";
import { open } from "../support/engine.js";
import { genesis } from "../support/test-node.js";

// On Node 24, ending a thread that is still loading can abort the process.
test("closing right after opening ends no worker before each has answered", async () => {
  const answered: number[] = [];
  const { destroy } = Piscina.prototype;
  const spy = vi.spyOn(Piscina.prototype, "destroy").mockImplementation(function (this: Piscina) {
    answered.push(this.idleThreads);
    return destroy.call(this);
  });
  await (await open({ genesis, workers: 4 })).close();
  spy.mockRestore();
  expect(answered).toEqual([4]);
});
