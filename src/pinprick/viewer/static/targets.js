// The result's targets, as columns, and the requests that change them.

const COLOURS = {
  "": "#e69f00", hit: "#2fc49a", false: "#f0643c", miss: "#56b4e9", accepted: "#7ddf64", rejected: "#c86bfa",
};

export async function request(address, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${address}`, body ? post : {});
  const content = await response.json();
  if (!response.ok) throw new Error(typeof content.detail === "string" ? content.detail : "refused");
  return content;
}

export class Targets {
  constructor(result) {
    Object.assign(this, result.targets);
    this.reviewed = new Set(result.reviewed);
    this.threshold = result.command === "track" ? 0 : result.threshold;
    this.bySource = result.sources.map(() => []);
    this.source.forEach((source, id) => this.bySource[source].push(id));
    this.byScore = this.score.map((_, id) => id).sort((first, second) => this.score[second] - this.score[first]);
  }

  isShown(id) {
    return this.score[id] >= this.threshold || this.verdict[id] === "accepted" || this.outcome[id] === "miss";
  }

  colour(id) {
    return COLOURS[this.verdict[id] || this.outcome[id]] ?? COLOURS[""];
  }

  centre(id) {
    const [left, top, right, bottom] = this.box[id];
    return [(left + right) / 2, (top + bottom) / 2];
  }

  // A hit that falls under the threshold becomes a miss.
  count(ids) {
    const counts = { shown: 0, hit: 0, false: 0, miss: 0, accepted: 0, rejected: 0 };
    for (const id of ids) {
      const outcome = this.outcome[id];
      if (this.verdict[id]) counts[this.verdict[id]]++;
      if (this.isShown(id)) {
        if (outcome !== "miss" && this.verdict[id] !== "rejected") counts.shown++;
        if (outcome in counts) counts[outcome]++;
      } else if (outcome === "hit") counts.miss++;
    }
    return counts;
  }

  // Nothing changes here until the server has it on disk.
  async judge(ids, verdict) {
    await request("corrections", { targets: ids, verdict });
    for (const id of ids) this.verdict[id] = verdict;
    this.reviewed.add(this.source[ids[0]]);
  }

  async add(addition) {
    const id = this.score.length;
    if ((await request("corrections", { add: addition })).targets !== id + 1) location.reload(); // another tab added too
    const row = { ...addition, score: 1, outcome: "added", verdict: "accepted" };
    for (const [name, value] of Object.entries(row)) this[name].push(value);
    this.bySource[addition.source].push(id);
    this.byScore.unshift(id);
    this.reviewed.add(addition.source);
    return id;
  }

  async markReviewed(source) {
    await request("corrections", { reviewed: source });
    this.reviewed.add(source);
  }
}
