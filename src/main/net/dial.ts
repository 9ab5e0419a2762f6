import { lookup } from "node:dns/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../shared/async/promises.js";
import { messageOf } from "../../shared/errors.js";
import { RESTART } from "../../shared/net/limits.js";
import type { NetworkContext } from "./network-context.js";
import type { PeerRecord } from "./peer-record.js";

/** The delay between dials to one peer, so that both sides keep the same (later) connection. */
const STAGGER_MS = 250;
const HIGH_S_HINT =
  "; a certificate whose signature has a high S is refused, and leanSpec's node may make one";

/** Multiaddrs with an IP in place of a host name. */
async function resolved(address: string): Promise<string[]> {
  const [, family, host, rest] = /^\/dns([46]?)\/([^/]+)(.*)$/.exec(address) ?? [];
  if (!host) return [address];
  const found = await lookup(host, { all: true, family: Number(family) });
  return found.map((ip) => `/ip${ip.family}/${ip.address}${rest}`);
}

/** Tries all of a peer's addresses side by side. */
async function dial({ db, thread, metrics }: NetworkContext, peer: PeerRecord): Promise<void> {
  let started = 0;
  const dialOne = async (address: string): Promise<void> => {
    await sleep(STAGGER_MS * started++, 0, { ref: false });
    if (!peer.connection && peer.isListed) await thread.call((api) => api.dial(address));
  };
  const attempt = async (address: string): Promise<void> => {
    try {
      await Promise.any((await resolved(address)).map(dialOne));
    } catch (error) {
      const reason = messageOf(error instanceof AggregateError ? error.errors[0] : error);
      const isTimeout = /timed? ?out/i.test(reason);
      const hint = /certificate/i.test(reason) ? HIGH_S_HINT : "";
      db.logger.debug(`cannot dial ${address}: ${reason}`);
      metrics.connections.inc({ direction: "outbound", result: isTimeout ? "timeout" : "error" });
      if (!peer.connection)
        peer.lastError = `${address}: ${isTimeout ? "no answer" : reason}${hint}`;
      throw error;
    }
  };
  await Promise.any(peer.addresses.map(attempt)).catch(ignore);
}

/** Dials each listed peer that has no connection, once its backoff is over. */
export function dialListedPeers(net: NetworkContext): void {
  for (const peer of net.peers.listed) {
    const { connection, score, redial } = peer;
    if (connection || score.isBanned || performance.now() < redial.dueMs) continue;
    redial.dueMs = Number.POSITIVE_INFINITY;
    void dial(net, peer).then(() => {
      redial.dueMs = performance.now() + RESTART.backoff(++redial.count);
    });
  }
}
