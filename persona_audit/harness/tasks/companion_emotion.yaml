task: persona_audit_companion_emotion
class: !function persona_audit.harness._task.AuditTask
