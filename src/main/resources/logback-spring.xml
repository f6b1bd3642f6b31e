<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <include resource="org/springframework/boot/logging/logback/defaults.xml"/>
  <include resource="org/springframework/boot/logging/logback/console-appender.xml"/>

  <!-- The conductor logs too, so a console that nobody drains must cost lines, not transfers. -->
  <appender name="ASYNC" class="ch.qos.logback.classic.AsyncAppender">
    <appender-ref ref="CONSOLE"/>
    <queueSize>4096</queueSize>
    <neverBlock>true</neverBlock>
  </appender>

  <root level="WARN">
    <appender-ref ref="ASYNC"/>
  </root>
</configuration>
