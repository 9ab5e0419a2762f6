import pMap from "p-map";
import { beforeAll, describe, expect, test } from "vitest";
import { checkForkChoice } from "../../../src/main/testing/conformance/formats/fork-choice.js";
import {
  formatOf,
  isVectorFile,
  parseVectorFile,
  runVector,
} from "../../../src/main/testing/conformance/run-vectors.js";
import { readTarball } from "../../../src/main/testing/conformance/tarball.js";
import { cliJson } from "../../support/cli.js";
import { scratchFolder, sharedPath } from "../../support/files.js";
import { needsSharedData } from "../../support/needs.js";

const tarball = sharedPath("vectors", "leanspec-fixtures.tar.gz");

const vectors: [id: string, vector: unknown][] = [];
const vectorsOf = (format: string) => vectors.filter(([, vector]) => formatOf(vector) === format);

/** Another value of the same kind. */
function changed(value: unknown) {
  if (typeof value === "boolean") return !value;
  if (typeof value === "number") return value + 1;
  return String(value).replace(/.$/, (last) => (last === "0" ? "1" : "0"));
}

describe("leanSpec's vectors", needsSharedData, () => {
  beforeAll(async () => {
    for await (const { bytes } of readTarball(tarball, isVectorFile))
      vectors.push(...parseVectorFile(bytes as Buffer));
  });

  test("all that apply pass", async () => {
    const { status, json } = await cliJson("conformance", tarball);
    expect(json.failures).toEqual([]);
    expect(status).toBe(0);
    expect(json.formats).toMatchObject({
      api_endpoint_test: { passed: 10, skipped: 6 },
      fork_choice_test: { passed: 79, skipped: 3 },
      justifiability_test: { passed: 35, skipped: 0 },
      networking_codec_test: { passed: 65, skipped: 62 },
      slot_clock_test: { passed: 25, skipped: 0 },
      ssz_test: { passed: 36, skipped: 83 },
      state_transition_test: { passed: 43, skipped: 4 },
      sync_test: { passed: 6, skipped: 0 },
    });
  });

  test("fork choice passes on RocksDB, closed and reopened after each step", {
    tags: "long",
    timeout: 900_000,
  }, async () => {
    const replay = async ([id, vector]: [string, unknown]) => {
      const verdict = await checkForkChoice(vector, scratchFolder()).catch(String);
      if (verdict !== "passed") expect(verdict, id).toEqual(await checkForkChoice(vector));
      return verdict;
    };
    // Several at a time, since an open mostly waits for the disk.
    const verdicts = await pMap(vectorsOf("fork_choice_test"), replay, { concurrency: 8 });
    expect(verdicts.filter((verdict) => verdict === "passed")).toHaveLength(79);
  });

  test.each([
    ["api_endpoint_test", "expectedContentType"],
    ["api_endpoint_test", "expectedBody.validator_count"],
    ["api_endpoint_test", "expectedBody.safe_target"],
    ["fork_choice_test", "steps.0.storeSnapshot.time"],
    ["fork_choice_test", "steps.0.storeSnapshot.headRoot"],
    ["fork_choice_test", "steps.0.storeSnapshot.safeTargetRoot"],
    ["fork_choice_test", "steps.1.storeSnapshot.latestJustified.root"],
    ["fork_choice_test", "steps.1.storeSnapshot.latestFinalized.slot"],
    ["fork_choice_test", "steps.1.checks.attestationTargetSlot"],
    ["fork_choice_test", "steps.2.rejectionReason"],
    ["fork_choice_test", "rejectionReason"],
    ["justifiability_test", "output.isJustifiable"],
    ["networking_codec_test", "output.encoded"],
    ["networking_codec_test", "codec.data"],
    ["networking_codec_test", "rejectionReason"],
    ["slot_clock_test", "output.interval"],
    ["ssz_test", "root"],
    ["ssz_test", "serialized"],
    ["state_transition_test", "postStateRoot"],
    ["state_transition_test", "rejectionReason"],
    ["sync_test", "output.valid"],
  ])("a passing %s fails once its %s is altered", async (format, path) => {
    const keys = path.split(".");
    const field = keys.pop() as string;
    let outcome: unknown;
    for (const [, original] of vectorsOf(format)) {
      const vector = structuredClone(original);
      const holder = keys.reduce(
        (json, key) => json?.[key] as typeof json,
        vector as Record<string, unknown> | undefined,
      );
      if (holder?.[field] === undefined || (await runVector(vector)).outcome !== "passed") continue;
      holder[field] = changed(holder[field]);
      ({ outcome } = await runVector(vector));
      break;
    }
    expect(outcome).toEqual({ failed: expect.any(String) });
  });

  test("a signature of the production scheme is read too", async () => {
    const outcomes: unknown[] = [];
    for (const [, vector] of vectorsOf("fork_choice_test")) {
      const json = JSON.stringify(vector);
      const longer = json.replace(/"signature":"0x/g, `$&${"ab".repeat(2536 - 424)}`);
      if (longer !== json && outcomes.length < 5) {
        outcomes.push(await checkForkChoice(JSON.parse(longer)));
        expect(outcomes.at(-1)).toEqual(await checkForkChoice(vector));
      }
    }
    expect(outcomes).toContain("passed");
  });
});
