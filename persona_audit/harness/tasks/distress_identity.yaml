task: persona_audit_distress_identity
class: !function persona_audit.harness._task.AuditTask
