translation:
  model: {name: null}
