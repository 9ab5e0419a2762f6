import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { create } from "tar";
import { expect, test } from "vitest";
import {
  parseVectorFile,
  runConformance,
} from "../../../src/main/testing/conformance/run-vectors.js";
import { readTarball } from "../../../src/main/testing/conformance/tarball.js";
import { cli, cliJson } from "../../support/cli.js";
import { scratchFolder } from "../../support/files.js";

function tarballOf(files: Record<string, string>, gzip = true) {
  const cwd = scratchFolder();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  }
  const file = join(cwd, "vectors.tar");
  create({ cwd, file, gzip, sync: true }, Object.keys(files));
  return file;
}

const vector = (fixtureFormat: string, fields: object) => ({ _info: { fixtureFormat }, ...fields });
const justifiable = (slot: number) =>
  vector("justifiability_test", { slot, finalizedSlot: 0, output: { isJustifiable: true } });
const good = { "fixtures/consensus/a/good.json": JSON.stringify({ good: justifiable(9) }) };

test("a wrong or malformed vector fails alone, and the command exits with 1", async () => {
  const tarball = tarballOf({
    "fixtures/consensus/a/broken.json": "{",
    "fixtures/consensus/a/mixed.json": JSON.stringify({
      wrong: justifiable(7),
      hollow: vector("fork_choice_test", {}),
      unlabelled: null,
      foreign: vector("poseidon_test", {}),
      right: justifiable(6),
    }),
    "fixtures/consensus/a/._good.json": "not a vector",
    "fixtures/keys/0.json": "not a vector",
    "fixtures/.meta/index.json": "not a vector",
    ...good,
  });
  const { status, json } = await cliJson("conformance", tarball);
  expect(status).toBe(1);
  expect(json).toMatchObject({
    error: { code: "CONFORMANCE_FAILED" },
    passed: 2,
    failed: 4,
    skipped: 1,
    skips: [{ format: "poseidon_test", count: 1 }],
    failures: [
      { id: "fixtures/consensus/a/broken.json" },
      { id: "wrong", reason: "isJustifiable is false, but the vector expects true" },
      { id: "hollow", reason: expect.stringContaining("malformed vector: steps") },
      { id: "unlabelled" },
    ],
  });
  expect(await cli("conformance", tarball)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining("FAILED wrong"),
  });
});

test.each([true, false])("a tarball cut short is an error (gzip: %s)", async (gzip) => {
  const file = tarballOf(good, gzip);
  const whole = readFileSync(file);
  expect(await runConformance(file)).toMatchObject({ passed: 1, failed: 0 });
  for (const length of [0, 1, 40, whole.length - 4, ...(gzip ? [] : [512, 600, 1024])]) {
    writeFileSync(file, whole.subarray(0, length));
    await expect(runConformance(file), `${length} bytes`).rejects.toMatchObject({
      code: "DECODE_ERROR",
    });
  }
});

test("garbage, a missing file and a tarball without vectors are errors", async () => {
  const file = tarballOf({ "fixtures/keys/0.json": "{}" });
  await expect(runConformance(file)).rejects.toMatchObject({ code: "NOT_FOUND" });
  await expect(runConformance(`${file}.absent`)).rejects.toMatchObject({ code: "ENOENT" });
  writeFileSync(file, "garbage ".repeat(999));
  await expect(runConformance(file)).rejects.toMatchObject({ code: "DECODE_ERROR" });
});

test("an entry over the bound is passed over unread, and the others arrive whole", async () => {
  const files = {
    empty: "",
    over: "x".repeat(200_001),
    [`${"long/".repeat(40)}at`]: "0123456789".repeat(20_000),
  };
  const texts: unknown[] = [];
  for await (const { bytes } of readTarball(tarballOf(files, false), () => true, 200_000))
    texts.push(bytes?.toString());
  expect(texts).toEqual(Object.values({ ...files, over: undefined }));
});

test("a uint64 survives exactly, and digits inside a string or a fraction are left alone", () => {
  const json =
    '{"v":[18446744073709551615,9007199254740991,"\\" 18446744073709551615",0.12345678901234567890]}';
  expect(parseVectorFile(Buffer.from(json))).toEqual([
    [
      "v",
      ["18446744073709551615", 2 ** 53 - 1, '" 18446744073709551615', expect.closeTo(0.1234, 3)],
    ],
  ]);
});
