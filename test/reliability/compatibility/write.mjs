// Writes a datadir that every later release must open: `node write.mjs format-N`, after a build.
// Add one for each storage format, and never replace an old one.
import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "tar";
import { readStore } from "../../../build/src/shared/modules/store/maintenance.js";
import { openDatabase } from "../../../dist/index.js";
import {
  SignedAggregatedAttestation,
  SignedBlock,
  SingleMessageAggregate,
} from "../../../dist/ssz.js";
import { generateChain } from "../../../dist/testing.js";

const here = import.meta.dirname;
const name = process.argv[2];
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
// It crosses a snapshot boundary, and has forks.
const shape = { slots: 1030, validators: 4, proofBytes: 16, missedSlotRate: 0.97, forkRate: 0.2 };
const chain = generateChain(shape);
// Every other proof is large enough for a segment, and compresses well.
const blocks = [...chain.blocks()].map((block, at) => {
  if (at % 2 === 0) return block;
  const proof = { proof: Buffer.alloc(5000, at) };
  return { ...block, ssz: SignedBlock.serialize({ ...SignedBlock.deserialize(block.ssz), proof }) };
});
const nowMs = (chain.genesis.genesisTime + 4 * shape.slots) * 1000;
const datadir = mkdtempSync(join(tmpdir(), "verity-"));
const options = {
  datadir,
  genesis: chain.genesis,
  verifier: "none",
  trustWatermarks: true,
  workers: 0,
  tuning: { segmentBytes: 65_536 },
  clock: () => nowMs,
};

// A second open moves the first rows to table and blob files. The rest stay in the log.
let db = await openDatabase(options);
for (const { ssz } of blocks) await db.importBlock(ssz);
await db.signing.reserve(1, "attestation", 1000);
await db.close();
db = await openDatabase(options);
await db.signing.reserve(2, "proposal", 1030);
const proof = {
  participants: SingleMessageAggregate.fields.participants.deserialize(Buffer.of(0b10111)),
  proof: Buffer.alloc(4),
};
await db.submitAggregate(
  SignedAggregatedAttestation.serialize({ data: await db.attestationData(1030), proof }),
);
await db.modules.load(join(here, "../../../examples/participation/module.toml"));
await db.modules.caughtUp();
const expected = {
  nowMs,
  status: db.status(),
  watermarks: db.signing.export(),
  blocks: blocks.map(({ root, stateRoot, ssz }) => [root, stateRoot, sha256(ssz)].join(" ")),
};
await db.close();
expected.index = await readStore(join(datadir, "modules"), "participation", (file) =>
  Object.fromEntries(
    file.listKeys("").map((key) => [key, Buffer.from(file.get(key)).toString("hex")]),
  ),
);

// Diagnostics and locks hold no data, and some name the machine.
const files = readdirSync(datadir, { recursive: true }).filter((path) =>
  /(CURRENT|MANIFEST-\d+|\.(log|sst|blob|segment|mdb))$/.test(path),
);
mkdirSync(join(here, name));
await create(
  {
    file: join(here, name, "datadir.tar.gz"),
    cwd: datadir,
    gzip: true,
    portable: true,
    noMtime: true,
  },
  files,
);
writeFileSync(join(here, name, "expected.json"), `${JSON.stringify(expected, null, 2)}\n`);
rmSync(datadir, { recursive: true });
