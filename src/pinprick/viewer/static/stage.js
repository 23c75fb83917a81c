// The zoomable image with its marks. At zoom 0, a screen pixel is an image pixel.

const TRAIL = 30;
const MOST_ZOOM = 6;
const SMALLEST_MARK = 14;
const CROWD = 3000; // above this many in view, marks become dots
const PIXELS = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });

export class Stage {
  constructor(element, targets, { onPick, onDraw, onPoint }) {
    this.targets = targets;
    this.ids = [];
    this.selected = null;
    this.hidden = false;
    this.map = L.map(element, {
      crs: PIXELS, minZoom: -12, maxZoom: MOST_ZOOM, zoomAnimation: false, fadeAnimation: false,
      doubleClickZoom: false, boxZoom: false, keyboard: false, attributionControl: false,
    }).setView([0, 0], 0);
    this.canvas = element.appendChild(document.createElement("canvas"));
    this.map.on("move zoom resize", () => this.redraw());
    this.map.on("click", ({ latlng, originalEvent }) => originalEvent.shiftKey || onPick(this.nearest(latlng)));
    this.map.on("dblclick", ({ latlng }) => onDraw([latlng.lng, latlng.lat, latlng.lng, latlng.lat]));
    this.map.on("mousedown", ({ latlng, originalEvent }) => { this.corner = originalEvent.shiftKey ? latlng : null; });
    this.map.on("mousemove", ({ latlng }) => {
      onPoint(latlng.lng, latlng.lat);
      if (!this.corner) return;
      const bounds = L.latLngBounds(this.corner, latlng);
      this.draft = [bounds.getWest(), bounds.getSouth(), bounds.getEast(), bounds.getNorth()];
      this.redraw();
    });
    window.addEventListener("mouseup", () => {
      if (this.draft) onDraw(this.draft);
      this.corner = this.draft = null;
    });
  }

  show(source, frame, facts, low, high) {
    this.ids = this.targets.bySource[source];
    this.frame = frame;
    this.bounds = L.latLngBounds([0, 0], [facts.height, facts.width]);
    const layer = L.tileLayer(`api/tiles/${source}/${frame}/{level}/{x}/{y}?low=${low}&high=${high}`.replaceAll("+", ""), {
      level: ({ z }) => -z, minZoom: -12, maxZoom: MOST_ZOOM, maxNativeZoom: 0, bounds: this.bounds,
    });
    // Within a source the last picture stays until this one is there, so that scrubbing does not flicker.
    const earlier = this.layers ?? [];
    const keep = source === this.source ? earlier.splice(0, 1) : [];
    earlier.forEach((old) => old.remove());
    this.layers = [...keep, layer];
    this.source = source;
    layer.once("load", () => {
      if (this.layers.at(-1) === layer) this.layers.splice(0, this.layers.length - 1).forEach((old) => old.remove());
    });
    layer.addTo(this.map);
    this.redraw();
  }

  fit() {
    this.map.fitBounds(this.bounds, { animate: false });
  }

  focus(id) {
    const [left, top, right, bottom] = this.targets.box[id];
    const [x, y] = this.targets.centre(id);
    const zoom = Math.floor(Math.log2(100 / Math.max(right - left, bottom - top, 8)));
    this.map.setView([y, x], Math.max(zoom, this.map.getZoom()), { animate: false });
  }

  isHere(id) {
    return this.targets.frame[id] === this.frame && this.targets.isShown(id);
  }

  nearest({ lat, lng }) {
    const slack = SMALLEST_MARK / 2 ** this.map.getZoom();
    let best = null;
    let least = Infinity;
    for (const id of this.ids) {
      const [left, top, right, bottom] = this.targets.box[id];
      if (lng < left - slack || lng > right + slack || lat < top - slack || lat > bottom + slack || !this.isHere(id)) continue;
      const [x, y] = this.targets.centre(id);
      const distance = Math.hypot(x - lng, y - lat);
      if (distance < least) [best, least] = [id, distance];
    }
    return best;
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.draw();
    });
  }

  draw() {
    const { x: width, y: height } = this.map.getSize();
    Object.assign(this.canvas, { width, height });
    if (this.hidden) return;
    const context = this.canvas.getContext("2d");
    const scale = 2 ** this.map.getZoom();
    const origin = this.map.latLngToContainerPoint([0, 0]);
    const onScreen = ([x, y]) => [origin.x + x * scale, origin.y + y * scale];
    const outline = (box, gap) => {
      const [x, y] = onScreen([(box[0] + box[2]) / 2, (box[1] + box[3]) / 2]);
      const [across, down] = [box[2] - box[0], box[3] - box[1]].map((side) => Math.max(side * scale, SMALLEST_MARK) + gap);
      context.strokeRect(x - across / 2, y - down / 2, across, down);
    };
    const [left, top] = [-origin.x / scale, -origin.y / scale];
    const visible = this.ids.filter((id) => {
      const box = this.targets.box[id];
      return box[2] > left && box[3] > top && box[0] < left + width / scale && box[1] < top + height / scale && this.isHere(id);
    });
    this.drawTrails(context, onScreen);
    context.lineWidth = 1.5;
    for (const [colour, ids] of Map.groupBy(visible, (id) => this.targets.colour(id))) {
      context.strokeStyle = context.fillStyle = colour;
      for (const id of ids) {
        const box = this.targets.box[id];
        if (visible.length > CROWD) context.fillRect(origin.x + box[0] * scale, origin.y + box[1] * scale, 1.5, 1.5);
        else outline(box, 4);
      }
    }
    context.strokeStyle = "#fff";
    if (visible.includes(this.selected)) outline(this.targets.box[this.selected], 12);
    if (this.draft) outline(this.draft, 0);
  }

  drawTrails(context, onScreen) {
    const { frame, label } = this.targets;
    if (!this.frame) return;
    const recent = this.ids.filter((id) => frame[id] <= this.frame && frame[id] > this.frame - TRAIL && this.targets.isShown(id));
    for (const [name, ids] of Map.groupBy(recent, (id) => label[id])) {
      const places = ids.sort((first, second) => frame[first] - frame[second]).map((id) => onScreen(this.targets.centre(id)));
      context.strokeStyle = context.fillStyle = this.targets.colour(ids.at(-1));
      context.beginPath();
      places.forEach((place) => context.lineTo(...place));
      context.stroke();
      context.fillText(name, places.at(-1)[0] + SMALLEST_MARK, places.at(-1)[1] - SMALLEST_MARK);
    }
  }
}
