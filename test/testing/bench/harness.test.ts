import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { changeOf } from "../../../src/main/testing/bench/baseline.js";
import { milliseconds, race } from "../../../src/main/testing/bench/race.js";
import { readInput } from "../../../src/main/testing/bench/read-input.js";
import { decodeResponse } from "../../../src/shared/wire/chunks.js";
import { SignedBlock } from "../../../src/ssz.js";
import { packFolder, scratchFolder } from "../../support/files.js";

test("a race interleaves its contestants, and fails if they disagree", async () => {
  const order: string[] = [];
  const giving = (name: string, outcome: string) => async (round: number) => {
    order.push(name);
    return { elapsedMs: round + 1, outcome };
  };
  const { a } = await race({ a: giving("a", "same"), b: giving("b", "same") }, 3, milliseconds);
  expect(order.join("")).toBe("abbaab");
  expect(a).toMatchObject({ median: 2, min: 1, max: 3 });
  await expect(
    race({ a: giving("a", "one"), b: giving("b", "other") }, 1, milliseconds),
  ).rejects.toThrow(/disagree/);
});

test("a lower rate and a longer time are both a slowdown, by the time that they take", () => {
  const baseline = { figures: [{ name: "a", median: 100 }] } as any;
  const slowdownOf = (median: number, higherIsBetter: boolean, name = "a") =>
    changeOf({ name, median, higherIsBetter } as any, baseline)?.slowdown;
  expect([slowdownOf(50, true), slowdownOf(200, false)]).toEqual([1, 1]);
  expect([slowdownOf(200, true), slowdownOf(50, false)]).toEqual([-0.5, -0.5]);
  expect(slowdownOf(50, true, "b")).toBeUndefined();
});

test("real proofs in the vectors become the payloads of generated blocks", async () => {
  const folder = scratchFolder();
  const proof = Buffer.alloc(17_000, 7);
  const vector = {
    _info: { fixtureFormat: "verify_signatures_test" },
    signedBlock: { proof: { proof: { data: `0x${proof.toString("hex")}` } } },
  };
  mkdirSync(join(folder, "fixtures/consensus"), { recursive: true });
  writeFileSync(join(folder, "fixtures/consensus/one.json"), JSON.stringify({ one: vector }));
  const { signal } = new AbortController();
  const { chain, description } = await readInput(await packFolder(folder), scratchFolder(), signal);
  expect(description).toContain("its 1 real proofs");
  const payloads = [...decodeResponse(readFileSync(chain.file).subarray(0, chain.ends[2]))].map(
    ({ payload }) => SignedBlock.deserialize(payload).proof.proof,
  );
  expect(payloads.map((payload) => proof.equals(payload))).toEqual([true, true, true]);
});
