import { createRequire } from "node:module";
import { fromHex, toHex } from "../../shared/bytes.js";
import {
  MIB,
  PUBLIC_KEY_BYTES,
  SLOT_MS,
  VALIDATOR_REGISTRY_LIMIT,
} from "../../shared/constants.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { findInvisibleCharacter } from "../../shared/invisible-characters.js";
import { readFileLimited } from "../files/read-limited.js";

/** A validator's two public keys, of 52 bytes each. */
export interface ValidatorKeys {
  /** Signs its votes. */
  readonly attestationPublicKey: Uint8Array;
  /** Signs its blocks. */
  readonly proposalPublicKey: Uint8Array;
}

/** What defines a chain. */
export interface Genesis {
  /** In Unix seconds. */
  readonly genesisTime: number;
  /** The registry, in the order of its indexes: 1 to 4,096 validators. */
  readonly validators: readonly ValidatorKeys[];
  /** The number of attestation subnets. It is a setting of the network, and no part of the state. */
  readonly attestationCommitteeCount?: number;
}

/** A full registry takes about 1.1 MB. */
const MAX_GENESIS_BYTES = 4 * MIB;
/** Past this, a time in seconds would lie after the year 5000: it is one in milliseconds. */
const MAX_GENESIS_TIME = 10 ** 11;

type Mapping = Record<string, unknown>;

const invalid = (message: string): VerityError => new VerityError("INVALID_GENESIS", message);

const isMapping = (value: unknown): value is Mapping =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** The value under whichever one of its spellings the mapping uses. */
function field(mapping: Mapping, place: string, ...spellings: [string, ...string[]]): unknown {
  const used = spellings.filter((name) => Object.hasOwn(mapping, name));
  if (used.length > 1) throw invalid(`${place} has both ${used.join(" and ")}; keep one`);
  if (used[0] === undefined) throw invalid(`${place} has no ${spellings[0]}`);
  return mapping[used[0]];
}

function readKeys(entry: unknown, index: number): ValidatorKeys {
  const place = `validator ${index}`;
  if (!isMapping(entry) || Object.keys(entry).join() === "pubkey") {
    throw invalid(
      `${place} has a single key. That format belongs to an earlier fork: ` +
        "each validator now needs an attestation_pubkey and a proposal_pubkey",
    );
  }
  const key = (role: string): Uint8Array => {
    const text = field(entry, place, `${role}_pubkey`, `${role}_public_key`);
    const digits = typeof text === "string" ? text.trim().replace(/^0x/i, "") : "";
    if (digits.length === 2 * PUBLIC_KEY_BYTES && /^[0-9a-f]*$/i.test(digits))
      return fromHex(`0x${digits}`);
    throw invalid(`the ${role} key of ${place} is not ${2 * PUBLIC_KEY_BYTES} hex digits`);
  };
  return { attestationPublicKey: key("attestation"), proposalPublicKey: key("proposal") };
}

function readYaml(text: string): unknown {
  // Loaded here, as most commands read no genesis file and should not wait for it.
  const { parseDocument }: typeof import("yaml") = createRequire(import.meta.url)("yaml");
  // The failsafe schema keeps every scalar as text; as a number, a key would lose its digits.
  const document = parseDocument(text, { schema: "failsafe" });
  try {
    if (document.errors[0]) throw document.errors[0];
    return document.toJS();
  } catch (error) {
    throw invalid(`not valid YAML: ${messageOf(error).split("\n")[0]?.replace(/:$/, "")}`);
  }
}

export function checkGenesis({ genesisTime, validators }: Genesis): void {
  if (!Number.isInteger(genesisTime) || genesisTime < 0 || genesisTime > MAX_GENESIS_TIME)
    throw invalid(`the genesis time, ${genesisTime}, is not a time in whole Unix seconds`);
  if (validators.length < 1 || validators.length > VALIDATOR_REGISTRY_LIMIT) {
    throw invalid(
      `a chain has 1 to ${VALIDATOR_REGISTRY_LIMIT} validators, not ${validators.length}`,
    );
  }
  const at = validators.findIndex(
    (keys) =>
      keys.attestationPublicKey.length !== PUBLIC_KEY_BYTES ||
      keys.proposalPublicKey.length !== PUBLIC_KEY_BYTES,
  );
  if (at >= 0) throw invalid(`a key of validator ${at} is not ${PUBLIC_KEY_BYTES} bytes long`);
}

/** Settings that other clients obey. Here they are fixed, so another value would mean another chain. */
function checkSettings(config: Mapping, { validators }: Genesis): void {
  const slotTime = `this engine runs slots of ${SLOT_MS / 1000} seconds only`;
  const settings = new Map<string, [expected: number, reason: string]>([
    ["VALIDATOR_COUNT", [validators.length, `the list has ${validators.length} validators`]],
    ["MILLISECONDS_PER_SLOT", [SLOT_MS, slotTime]],
    ["SECONDS_PER_SLOT", [SLOT_MS / 1000, slotTime]],
  ]);
  for (const [name, value] of Object.entries(config)) {
    const [expected, reason] = settings.get(name.trim().toUpperCase()) ?? [];
    if (!reason || (typeof value === "string" && Number(value.replaceAll("_", "")) === expected))
      continue;
    throw invalid(`${name} is ${JSON.stringify(value)}, but ${reason}`);
  }
}

export function parseGenesis(text: string): Genesis {
  if (text.includes("\0")) throw invalid("not UTF-8 text; if it is UTF-16, save it as UTF-8");
  try {
    return genesisOf(readYaml(text));
  } catch (error) {
    const cause = findInvisibleCharacter(text);
    throw cause ? invalid(`${cause} (${messageOf(error)})`) : error;
  }
}

function genesisOf(config: unknown): Genesis {
  if (!isMapping(config)) throw invalid("expected the keys GENESIS_TIME and GENESIS_VALIDATORS");
  const time = field(config, "the file", "GENESIS_TIME");
  if (typeof time !== "string" || !/^\d+$/.test(time.trim()))
    throw invalid(`GENESIS_TIME is ${JSON.stringify(time)}; write Unix seconds, in digits alone`);
  const entries = field(config, "the file", "GENESIS_VALIDATORS", "genesis_validators");
  if (!Array.isArray(entries)) throw invalid("GENESIS_VALIDATORS is not a list");
  const genesis = { genesisTime: Number(time), validators: entries.map(readKeys) };
  checkGenesis(genesis);
  checkSettings(config, genesis);
  return { ...genesis, ...committeeCountOf(config) };
}

function committeeCountOf(config: Mapping): Pick<Genesis, "attestationCommitteeCount"> {
  const names = Object.keys(config).filter((name) =>
    /^\s*ATTESTATION_COMMITTEE_COUNT\s*$/i.test(name),
  );
  const [name, ...others] = names;
  if (name === undefined) return {};
  const count = field(config, "the file", name, ...others);
  if (typeof count === "string" && /^0*[1-9]\d*$/.test(count.trim()))
    return { attestationCommitteeCount: Number(count) };
  throw invalid(`${name} is ${JSON.stringify(count)}; write a number from 1 up, in digits alone`);
}

/** Reads a `config.yaml` in any client's spelling. Throws `INVALID_GENESIS`, or past 4 MiB `LIMIT_EXCEEDED`. */
export async function readGenesis(path: string): Promise<Genesis> {
  const bytes = await readFileLimited(path, MAX_GENESIS_BYTES, "INVALID_GENESIS");
  try {
    return parseGenesis(new TextDecoder().decode(bytes));
  } catch (error) {
    throw invalid(`${path}: ${messageOf(error)}`);
  }
}

/** The text of a `config.yaml`. */
export function formatGenesis(genesis: Genesis): string {
  const { genesisTime, validators, attestationCommitteeCount: count } = genesis;
  const settings = count === undefined ? "" : `ATTESTATION_COMMITTEE_COUNT: ${count}\n`;
  const entries = validators.map(
    (keys) =>
      `  - attestation_pubkey: "${toHex(keys.attestationPublicKey)}"\n` +
      `    proposal_pubkey: "${toHex(keys.proposalPublicKey)}"\n`,
  );
  return `GENESIS_TIME: ${genesisTime}\n${settings}GENESIS_VALIDATORS:\n${entries.join("")}`;
}
