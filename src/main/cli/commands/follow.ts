import { join } from "node:path";
import type { Command } from "commander";
import pLimit from "p-limit";
import { type Database, readGenesis } from "../../../index.js";
import { hasCode, messageOf } from "../../../shared/errors.js";
import type { HttpOptions } from "../../http/options.js";
import { readBootnodes } from "../../net/bootnodes-file.js";
import type { Network } from "../../net/network.js";
import { readNodeKey } from "../../net/node-key.js";
import { DEFAULT_LISTEN, type NetworkOptions, resolveNetworkOptions } from "../../net/options.js";
import { startNetwork } from "../../net/start-network.js";
import { checkpointUrlOption } from "../checkpoint-flags.js";
import { checkNodes, loggerOf, logsAt, readNodes } from "../common-flags.js";
import { collectValues, defineCommand, printReport, wholeNumber } from "../define-command.js";
import { statusLines } from "../follow-status-line.js";
import { printStderr } from "../format-report.js";
import { runServer, type ServerFlags, withHttpServer, withServerFlags } from "../http-server.js";
import { keepModulesLoaded, type ModuleFlags, withModuleFlag } from "../load-modules.js";
import {
  type DatabaseFlags,
  withDatadirFlag,
  withKeepProofsFlag,
  withWriter,
} from "../open-database.js";

interface FollowFlags extends DatabaseFlags, ModuleFlags, ServerFlags {
  readonly bootnodes?: string;
  readonly bootnode?: readonly string[];
  readonly listen: string;
  readonly nodeKey?: string;
  readonly attestationCommitteeCount?: number;
  readonly checkpointUrl?: readonly string[];
  readonly diagnostics: boolean;
  readonly diagnosticsBytes?: number;
  readonly serveAllProofs?: boolean;
  readonly trustGossip?: boolean;
  readonly verifier: string;
  readonly workers?: number;
  readonly json?: boolean;
}

const KEY_FILE = "node.key";

async function bootnodesOf({ bootnodes: file, bootnode = [] }: FollowFlags): Promise<string[]> {
  return [...(file === undefined ? [] : await readBootnodes(file)), ...bootnode];
}

/** Reads `--bootnodes` again on each SIGHUP. Returns the function that ends that. */
function reloadBootnodesOnHangup(
  { logger }: Database,
  network: Network,
  flags: FollowFlags,
): () => void {
  const inTurn = pLimit(1);
  const reload = (): Promise<void> =>
    inTurn(async () => {
      await network.setBootnodes(await bootnodesOf(flags));
      const bootnodes = network.peers().filter(({ listed }) => listed);
      printStderr(`Read ${flags.bootnodes} again. Bootnodes: ${bootnodes.length}.`);
    }).catch((error: unknown) =>
      logger.warn(`the bootnodes stay as they were: ${messageOf(error)}`),
    );
  if (flags.bootnodes !== undefined) process.on("SIGHUP", reload);
  return () => void process.off("SIGHUP", reload);
}

/** Names any mistake before a datadir is made or a checkpoint fetched. */
async function networkOptionsOf(flags: FollowFlags): Promise<NetworkOptions> {
  const options: NetworkOptions = {
    bootnodes: await bootnodesOf(flags),
    listen: flags.listen,
    nodeKey: flags.nodeKey === undefined ? undefined : await readNodeKey(flags.nodeKey),
    attestationCommitteeCount: flags.attestationCommitteeCount,
    keepSignatures: false,
    trustGossip: flags.trustGossip,
    checkpoint: flags.checkpointUrl && { url: flags.checkpointUrl },
  };
  const genesis = flags.genesis === undefined ? undefined : await readGenesis(flags.genesis);
  await resolveNetworkOptions(options, genesis?.attestationCommitteeCount);
  return options;
}

function serveAndReport(
  db: Database,
  network: Network,
  flags: FollowFlags & Pick<HttpOptions, "nodes">,
  signal: AbortSignal,
): Promise<void> {
  const { nodes } = flags;
  const { peerId, addresses } = network;
  network.setValidatorRole({ count: 0, isAggregator: false });
  return withHttpServer(db, flags, { network, nodes }, async (http) => {
    const lines = [`Listening on ${http.url}`, ...addresses.map((it) => `Peers can dial ${it}`)];
    printReport({ json: { ...http, peerId, addresses }, text: lines.join("\n") }, flags.json);
    for await (const text of statusLines(db, network, nodes, signal)) {
      if (!logsAt(flags, "info")) continue;
      if (flags.json) printStderr(text);
      else printReport({ json: undefined, text }, false);
    }
  });
}

async function followUntil(
  signal: AbortSignal,
  db: Database,
  flags: FollowFlags & Pick<HttpOptions, "nodes">,
  options: NetworkOptions,
): Promise<void> {
  checkNodes(db, flags.nodes);
  const nodeKey =
    options.nodeKey ?? (await readNodeKey(join(flags.datadir, KEY_FILE), { create: true }));
  // Until the network can say so itself.
  const endExpectation = db.expectBackfill();
  const stopReloading = await keepModulesLoaded(db, flags);
  const network = await startNetwork(db, { ...options, nodeKey });
  endExpectation();
  const stops = [db.startTicker(), stopReloading, reloadBootnodesOnHangup(db, network, flags)];
  try {
    await serveAndReport(db, network, flags, signal);
  } finally {
    for (const stop of stops) stop();
    await network.close();
  }
}

function follow(flags: FollowFlags): Promise<void> {
  const { checkpointUrl: url, verifier, workers, serveAllProofs, diagnostics } = flags;
  return runServer(async (signal) => {
    const options = await networkOptionsOf(flags);
    const nodes = await readNodes(flags);
    await withWriter(flags, (db) => followUntil(signal, db, { ...flags, nodes }, options), {
      create: undefined,
      checkpoint: url && { url },
      verifier,
      workers,
      serveAllProofs,
      diagnostics,
      diagnosticsBytes: flags.diagnosticsBytes,
      // It prints its own line for each slot, so the engine's line for each block is left to `debug`.
      logger: loggerOf(flags, (message) => /^(module|moved) /.test(message)),
      signal,
    }).catch((error: unknown) => {
      // Ctrl-C is how this command ends, during a checkpoint's download too.
      if (!signal.aborted || !hasCode(error, "ABORTED")) throw error;
    });
  });
}

export function addFollow(program: Command): void {
  const command = defineCommand(program, {
    usage: "follow",
    summary: "follow a live network and serve its chain until Ctrl-C; holds no validator keys",
    example: "follow --datadir ./data --genesis config.yaml --bootnodes nodes.yaml",
  });
  withDatadirFlag(command, "the database's directory, created if need be")
    .option("--genesis <FILE>", "the chain's config.yaml; needed for a new datadir")
    .option("--bootnodes <FILE>", "a nodes.yaml: the peers to dial; SIGHUP reads it again")
    .option("--bootnode <ADDRESS>", "a peer's multiaddr or ENR; may be repeated", collectValues)
    .option("--listen <MULTIADDR>", "where peers can dial this node", DEFAULT_LISTEN)
    .option("--node-key <FILE>", `a secret in hex (default: ${KEY_FILE} in the datadir, made once)`)
    .addOption(
      checkpointUrlOption(
        "start from this node's finalized state, and move to it when peers no longer serve what is needed",
      ),
    )
    .option(
      "--attestation-committee-count <N>",
      "attestation subnets for this run (default: as in the chain's config.yaml, or 1)",
      wholeNumber,
    )
    .option("--serve-all-proofs", "serve ranges from all the proofs held, not only 3,600 slots")
    .option("--verifier <MODULE>", "check proofs with this module, and so believe anyone", "none")
    .option("--trust-gossip", "take a bootnode's gossip at its word; for closed test networks")
    .option(
      "--no-diagnostics",
      "record no gossiped votes or reorgs, and log and save no rejected blocks",
    )
    .option(
      "--diagnostics-bytes <N>",
      "the most that the record of votes and reorgs may take (default: 128 MiB)",
      wholeNumber,
    )
    .option("--workers <N>", "worker threads that decode and verify", wholeNumber);
  withServerFlags(withModuleFlag(withKeepProofsFlag(command))).action(follow);
}
