import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readGenesis } from "../../../src/main/engine/genesis/genesis-file.js";
import { scratchFolder } from "../../support/files.js";

const KEY = "01".repeat(52);
const PAIR = `{attestation_pubkey: ${KEY}, proposal_pubkey: ${KEY}}`;
const config = (validators = PAIR, time = "1700000000") =>
  `GENESIS_TIME: ${time}\nGENESIS_VALIDATORS: [${validators}]\n`;

function fileWith(content: string | Buffer): string {
  const path = join(scratchFolder(), "config.yaml");
  writeFileSync(path, content);
  return path;
}

test("a key of decimal digits keeps them all, and other top-level keys are ignored", async () => {
  const key = Buffer.from(KEY, "hex");
  const settings = "VALIDATOR_COUNT: 1\nSECONDS_PER_SLOT: 4.0\nMILLISECONDS_PER_SLOT: '4000'";
  expect(await readGenesis(fileWith(`${config()}OTHER: 1 #\u00a0\n${settings}`))).toEqual({
    genesisTime: 1_700_000_000,
    validators: [{ attestationPublicKey: key, proposalPublicKey: key }],
  });
});

test.each([
  ["expected the keys", ""],
  ["not valid YAML", "a: ["],
  ["not valid YAML", `${config()}GENESIS_TIME: 1`],
  ["UTF-8", Buffer.from(config(), "utf16le")],
  ["has no GENESIS_VALIDATORS", "GENESIS_TIME: 1"],
  ["has both", `${config()}genesis_validators: []`],
  ["digits alone", config(PAIR, "-1")],
  ["Unix seconds", config(PAIR, "1700000000000")],
  ["validators, not 0", config("")],
  ["earlier fork", config(KEY)],
  ["validator 1 has no proposal_pubkey", config(`${PAIR}, {attestation_pubkey: ${KEY}}`)],
  ['VALIDATOR_COUNT is "2", but the list has 1', `${config()}VALIDATOR_COUNT: 2`],
  ["validator_count is", `${config()}validator_count: []`],
  ['NUM_VALIDATORS is "2", but the list has 1', `${config()}NUM_VALIDATORS: 2`],
  ["keep one", `${config()}SECONDS_PER_SLOT: 8\nMILLISECONDS_PER_SLOT: 4000`],
  ["a multiple of 5 ms", `${config()}MILLISECONDS_PER_SLOT: 4`],
  ["a multiple of 5 ms", `${config()}MILLISECONDS_PER_SLOT: 0`],
  ["a multiple of 5 ms", `${config()}SECONDS_PER_SLOT: 4s`],
  [
    "one signature scheme",
    config(
      `${PAIR}, {attestation_pubkey: ${"ab".repeat(32)}, proposal_pubkey: ${"ab".repeat(32)}}`,
    ),
  ],
  ["carriage return alone", config().replaceAll("\n", "\r")],
  ["line 2 has a no-break space", config().replace(": [", ":\u00a0[")],
  ["104 or 64 hex digits", config(PAIR.replace("01", "zz"))],
])("a bad file is refused with %j", async (text, content) => {
  await expect(readGenesis(fileWith(content))).rejects.toMatchObject({
    code: "INVALID_GENESIS",
    message: expect.stringContaining(text),
  });
});

test("a file over 4 MiB is refused", async () => {
  const path = fileWith(config() + "#".repeat(4 * 2 ** 20));
  await expect(readGenesis(path)).rejects.toMatchObject({ code: "LIMIT_EXCEEDED" });
});
