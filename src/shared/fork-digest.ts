/** Names the fork in gossip topics. The protocol has it as a constant. */
export const FORK_DIGEST = "12345678";
