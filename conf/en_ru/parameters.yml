translation:
  model: {name: null}
  quality: {lines: 2000}
