import { createRequire } from "node:module";
import { toHex } from "../../../shared/bytes.js";
import {
  ALL_SCHEMES,
  type ChainParameters,
  DEFAULT_PARAMETERS,
  isSlotTime,
  KEY_SPELLING,
  MAX_SLOT_MS,
  parsePublicKey,
  schemeOfKey,
} from "../../../shared/chain-parameters.js";
import { MIB, VALIDATOR_REGISTRY_LIMIT } from "../../../shared/constants.js";
import { messageOf, VerityError } from "../../../shared/errors.js";
import { readFileLimited } from "../../../shared/files/read-file.js";
import { firstValueIn } from "../../../shared/files/read-ssz.js";
import { findInvisibleCharacter } from "../../../shared/files/read-yaml.js";

/** A validator's two public keys, of 52 or 32 bytes. All keys of a chain have one size, which tells its scheme. */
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
  /** The length of a slot: a multiple of 5, of at most a day. Default 4,000. */
  readonly slotMs?: number;
  /** The number of attestation subnets. It is a setting of the network, and no part of the state. */
  readonly attestationCommitteeCount?: number;
}

/** A full registry takes about 1.1 MB. */
const MAX_GENESIS_BYTES = 4 * MIB;
/** Past this, a time in seconds would lie after the year 5000: it is one in milliseconds. */
const MAX_GENESIS_TIME = 10 ** 11;

const SLOT_TIME_RULE = `a slot must last a multiple of 5 ms, from 5 to ${MAX_SLOT_MS}, written in digits`;
const KEY_SIZES = ALL_SCHEMES.map(({ publicKeyBytes }) => publicKeyBytes);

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
    const parsed = typeof text === "string" ? parsePublicKey(text) : undefined;
    if (parsed) return parsed;
    throw invalid(`the ${role} key of ${place} is not ${KEY_SPELLING}`);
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

function schemeOfKeys(validators: Genesis["validators"]): ChainParameters["scheme"] {
  const sizeBytes = validators[0]?.attestationPublicKey.length ?? 0;
  const scheme = schemeOfKey(sizeBytes);
  if (!scheme) throw invalid(`a key of validator 0 is not ${KEY_SIZES.join(" or ")} bytes long`);
  const at = validators.findIndex(
    (keys) =>
      keys.attestationPublicKey.length !== sizeBytes || keys.proposalPublicKey.length !== sizeBytes,
  );
  if (at < 0) return scheme;
  throw invalid(
    `a key of validator ${at} is not ${sizeBytes} bytes long, as the first key is; a chain has one signature scheme`,
  );
}

/** Checks a genesis, and returns its parameters. */
export function checkGenesis(genesis: Genesis): ChainParameters {
  const { genesisTime, validators, attestationCommitteeCount } = genesis;
  const { slotMs = DEFAULT_PARAMETERS.slotMs } = genesis;
  if (!Number.isInteger(genesisTime) || genesisTime < 0 || genesisTime > MAX_GENESIS_TIME)
    throw invalid(`the genesis time, ${genesisTime}, is not a time in whole Unix seconds`);
  if (validators.length < 1 || validators.length > VALIDATOR_REGISTRY_LIMIT) {
    throw invalid(
      `a chain has 1 to ${VALIDATOR_REGISTRY_LIMIT} validators, not ${validators.length}`,
    );
  }
  if (!Number.isInteger(slotMs) || !isSlotTime(slotMs))
    throw invalid(`slotMs is ${slotMs}; ${SLOT_TIME_RULE}`);
  const subnets = attestationCommitteeCount ?? 1;
  if (!Number.isSafeInteger(subnets) || subnets < 1)
    throw invalid(`the number of subnets, ${subnets}, is not a whole number from 1 up`);
  return { scheme: schemeOfKeys(validators), slotMs, attestationCommitteeCount };
}

interface Setting {
  /** As the file has it, for a message. */
  readonly text: string;
  /** `NaN` unless it is a plain decimal number. */
  readonly value: number;
}

/** Every entry of this name. One in another case is read too, since to ignore it would change the chain. */
function settings(config: Mapping, name: string): Setting[] {
  const entries = Object.entries(config).filter(([key]) => key.trim().toUpperCase() === name);
  return entries.map(([key, value]) => {
    const digits = typeof value === "string" ? value.trim().replaceAll("_", "") : "";
    return {
      text: `${key} is ${JSON.stringify(value)}`,
      value: /^\d+(\.\d+)?$/.test(digits) ? Number(digits) : Number.NaN,
    };
  });
}

/** All the entries that give the slot time must agree. */
function readSlotMs(config: Mapping): number | undefined {
  // Moving the point in the text avoids the rounding of a multiplication.
  const inSeconds = settings(config, "SECONDS_PER_SLOT").map(({ text, value }) => ({
    text,
    value: Number(`${value}e3`),
  }));
  const entries = [...settings(config, "MILLISECONDS_PER_SLOT"), ...inSeconds];
  const [first] = entries;
  for (const { text, value } of entries) {
    if (!isSlotTime(value)) throw invalid(`${text}; ${SLOT_TIME_RULE}`);
    if (first && value !== first.value) throw invalid(`${first.text}, but ${text}; keep one`);
  }
  return first?.value;
}

function checkValidatorCount(config: Mapping, count: number): void {
  const stated = ["VALIDATOR_COUNT", "NUM_VALIDATORS"].flatMap((name) => settings(config, name));
  const wrong = stated.find(({ value }) => value !== count);
  if (wrong) throw invalid(`${wrong.text}, but the list has ${count} validators`);
}

function parseGenesis(text: string): Genesis {
  if (text.includes("\0"))
    throw invalid("not the UTF-8 text of a config.yaml; if it is UTF-16, save it as UTF-8");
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
  const slotMs = readSlotMs(config);
  const genesis = {
    genesisTime: Number(time),
    validators: entries.map(readKeys),
    ...(slotMs && slotMs !== DEFAULT_PARAMETERS.slotMs && { slotMs }),
    ...committeeCountOf(config),
  };
  checkGenesis(genesis);
  checkValidatorCount(config, entries.length);
  return genesis;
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
    const type = firstValueIn(bytes)?.type;
    // Even a genesis state is not enough, since it has neither the slot time nor the subnets.
    if (type) throw invalid(`${path} holds a ${type} in SSZ; give the network's config.yaml`);
    throw invalid(`${path}: ${messageOf(error)}`);
  }
}

/** The text of a `config.yaml`. */
export function formatGenesis(genesis: Genesis): string {
  const { genesisTime, validators, slotMs, attestationCommitteeCount: count } = genesis;
  const slotTime = slotMs === undefined ? "" : `MILLISECONDS_PER_SLOT: ${slotMs}\n`;
  const subnets = count === undefined ? "" : `ATTESTATION_COMMITTEE_COUNT: ${count}\n`;
  const entries = validators.map(
    (keys) =>
      `  - attestation_pubkey: "${toHex(keys.attestationPublicKey)}"\n` +
      `    proposal_pubkey: "${toHex(keys.proposalPublicKey)}"\n`,
  );
  return `GENESIS_TIME: ${genesisTime}\n${slotTime}${subnets}GENESIS_VALIDATORS:\n${entries.join("")}`;
}
