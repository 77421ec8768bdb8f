# Checks and retraining; docs/flows.md explains each setting. A folder may be an s3:// URL.
lifecycle:
  image:
    store: ${store:}/09_lifecycle/image/${run_env:}
    arrivals: ${store:}/00_inbox/image/${run_env:}/arrivals
    labelled: ${store:}/00_inbox/image/${run_env:}/labelled
    # The names of the class folders in `labelled`, in order; null for the source's own.
    classes: null
    checking: &checking
      false_alarm_every: 1000000
      block: 1
      tolerance: 0.02
      effect_threshold: 0.2
      settle_seconds: 60
    alerts: &alerts {webhook: null, silence_hours: 24, link: null}
    margins: &margins
      gain_on_new: 0.01
      loss_on_old: 0.01
      extra_false_alarms: 0
      lost_power: 0.2
    audit: &audit {field: general, checklist: null, answers: null}
    retraining:
      from_scratch: false
      # Any hardening, such as {attacks: {linf: 0.1}} or {corruptions: [fog]}.
      recipe: {}
      epochs: 8
      batch_size: 128
      learning_rate: 0.03
      max_shift: 2

  translation:
    store: ${store:}/09_lifecycle/translation/${run_env:}
    arrivals: ${store:}/00_inbox/translation/${run_env:}/arrivals
    labelled: ${store:}/00_inbox/translation/${run_env:}/labelled
    checking: *checking
    alerts: *alerts
    margins: *margins
    audit: *audit
    retraining:
      epochs: 1
      batch_size: 16
      learning_rate: 0.0001
